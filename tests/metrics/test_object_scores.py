import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from fedflock.features.scenes import Objects
from fedflock.federation.seam import add_up, size_of
from fedflock.metrics.objects import (
    CONFIDENCES,
    best_threshold,
    mean_precision,
    summarise_objects,
    tally_objects,
)


def boxes(*rows):
    """Each row is a label, four corners and a confidence."""
    table = np.array(rows, float).reshape(-1, 6)
    return Objects(table[:, 1:5], table[:, 0].astype(int), table[:, 5].astype(np.float32))


def scenes(seed, images, confidence):
    """Crowded synthetic scenes, and a detector that jitters, repeats, misses and mislabels."""
    rng, found, truths = np.random.default_rng(seed), [], []
    for _ in range(images):
        count = rng.integers(0, 9)
        starts, ignored = rng.uniform(0, 0.4, (count, 2)), rng.random(count) < 0.1
        corners = np.hstack([starts, starts + rng.uniform(0.2, 0.5, (count, 2))])
        labels = rng.integers(3, size=count)
        truths.append((Objects(corners, labels, np.ones(count)), ignored))
        seen = np.repeat(np.arange(count), rng.poisson(1.6, count))
        error = rng.uniform(0, 1, len(seen))
        guesses = np.where(rng.random(len(seen)) < 0.1, rng.integers(4), labels[seen])
        jitter = rng.uniform(-0.09, 0.09, (len(seen), 4)) * error[:, None]
        quality = (1 - error + rng.normal(0, 0.2, len(seen))).clip(0, 1)
        found.append(Objects(corners[seen] + jitter, guesses, confidence(quality, rng)))
    return found, truths


def coco(images):
    data = COCO()
    rows = [
        {"image_id": image, "category_id": label, "score": score, "iscrowd": int(crowd), "area": 1}
        | {"bbox": [x1, y1, x2 - x1, y2 - y1]}
        for image, (objects, ignored) in enumerate(images)
        for (x1, y1, x2, y2), label, score, crowd in zip(*objects, ignored, strict=True)
    ]
    data.dataset = {
        "images": [{"id": image} for image in range(len(images))],
        "categories": [{"id": label} for label in range(4)],
        "annotations": [row | {"id": number} for number, row in enumerate(rows, 1)],
    }
    data.createIndex()
    return data


def coco_precisions(found, truths):
    """(IoU thresholds, recalls, labels), for the labels that have any object."""
    guesses = coco([(each, np.zeros(len(each.labels))) for each in found])
    evaluator = COCOeval(coco(truths), guesses, "bbox")
    evaluator.params.areaRng, evaluator.params.maxDets = [[0, 1e9]], [100]
    evaluator.evaluate()
    evaluator.accumulate()
    return evaluator.eval["precision"][:, :, :3, 0, 0]


def summed_over_sites(found, truths):
    return add_up(tally_objects(found[s::3], truths[s::3], 4, np.arange(2)) for s in range(3))


@pytest.mark.parametrize(
    "confidence",
    [
        lambda quality, rng: 0.05 + 0.9 * quality + rng.uniform(0, 0.04, len(quality)),
        lambda quality, rng: 0.05 + 0.15 * quality + rng.uniform(0, 0.01, len(quality)),
        lambda quality, rng: 1 - 0.5 * 1e-4**quality * rng.uniform(0.9, 1, len(quality)),
    ],
    ids=["spread", "timid", "saturated"],
)
def test_summed_sites_agree_with_pycocotools(confidence):
    found, truths = scenes(0, 150, confidence)
    expected = coco_precisions(found, truths)
    scores = summarise_objects(summed_over_sites(found, truths), "abcd", 0, 0.5)
    assert 0.3 < scores.map50_95 < scores.map50 < 0.9
    assert scores.map50 == pytest.approx(expected[0].mean(), abs=0.005)
    assert scores.map50_95 == pytest.approx(expected.mean(), abs=0.005)
    assert [c.ap50 for c in scores.classes[:3]] == pytest.approx(expected[0].mean(0), abs=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_boxes_in_bins_of_their_own_match_pycocotools_exactly(seed):
    free = list(np.random.default_rng(seed).permutation(CONFIDENCES))
    found, truths = scenes(seed, 12, lambda quality, _: np.array([free.pop() for _ in quality]))
    expected = coco_precisions(found, truths)
    assert mean_precision(summed_over_sites(found, truths)) == pytest.approx(
        (expected[0].mean(), expected.mean())
    )


def test_the_figures_at_the_working_threshold():
    left, right, crowd = (0, 0, 0.4, 0.5), (0.5, 0, 1, 0.5), (0, 0.6, 1, 1)
    truth = boxes((0, *left, 1), (0, *right, 1), (0, *crowd, 1)), np.array([False, False, True])
    found = boxes(
        (0, *left, 0.6),  # A repeat, as the next box is surer.
        (0, 0, 0, 0.3, 0.5, 0.9),
        (0, 0.1, 0.7, 0.2, 0.8, 0.95),
        (1, *right, 0.5),
        (0, *right, 0.2),
    )
    total = tally_objects([found, boxes()], [truth, (boxes(), np.zeros(0, bool))], 2, np.arange(2))
    scores = summarise_objects(total, "ab", 0, threshold=0.5)
    assert (scores.precision, scores.recall, scores.accuracy) == pytest.approx((1 / 3, 0.5, 0.25))
    assert scores.cautions()[0] == "Left out of the mAP, with no test object: b."
    assert scores.mean_iou == pytest.approx(0.75)
    assert scores.false_positive_rate == pytest.approx(1 / 3)
    assert scores.mse == pytest.approx((0.1**2 + 0.6**2 + 0.5**2 + 1) / 4)
    assert scores.rmse**2 == pytest.approx(scores.mse)
    assert (scores.objects, scores.samples, scores.false_boxes_per_image) == (2, 2, 1)
    assert summarise_objects(total, "ab", 0, best_threshold(total)).f1 == pytest.approx(2 / 3)


def test_a_site_without_images_replies_like_any_other():
    nothing = tally_objects([], [], 4, np.arange(0))
    something = summed_over_sites(*scenes(0, 6, lambda quality, _: quality))
    assert [(k, v.shape, v.dtype) for k, v in nothing.items()] == [
        (k, v.shape, v.dtype) for k, v in something.items()
    ]
    assert mean_precision(nothing) == (0, 0)
    assert (
        summarise_objects(nothing, "abcd", 0, best_threshold(nothing)).false_positive_rate is None
    )


def test_a_hundred_labels_take_under_three_megabytes():
    assert size_of(tally_objects([], [], 100, np.arange(0))) < 3e6
