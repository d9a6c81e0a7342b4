import numpy as np
import pytest
from sklearn import metrics

from fedflock.federation.privacy.masking import decode, encode
from fedflock.federation.remote.checks import layout_of
from fedflock.federation.seam import add_up
from fedflock.metrics.pixels import mean_iou, summarise_pixels, tally_pixels


def test_summed_sites_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    truths = rng.integers(-1, 3, (6, 20, 30)).astype(np.int16)
    guesses = np.where(rng.random(truths.shape) < 0.3, 3, truths.clip(0))
    pairs = list(zip(guesses, truths, strict=True))
    total = add_up(tally_pixels(part, 5, np.arange(1)) for part in (pairs[:2], pairs[2:], []))
    scores = summarise_pixels(total, "abcde", 0)
    truth, guess = truths[truths >= 0], guesses[truths >= 0]
    assert scores.confusion == metrics.confusion_matrix(truth, guess, labels=range(5)).tolist()
    assert scores.mean_iou == pytest.approx(metrics.jaccard_score(truth, guess, average="macro"))
    assert scores.accuracy == pytest.approx(metrics.accuracy_score(truth, guess))
    assert scores.rmse**2 == pytest.approx(metrics.mean_squared_error(*np.eye(5)[[truth, guess]]))
    (negatives, false), _ = metrics.multilabel_confusion_matrix(truth, guess).transpose(1, 2, 0)
    assert scores.false_positive_rate == pytest.approx(np.mean(false / (false + negatives)))
    assert scores.samples == 6


def test_a_trillion_pixels_survive_a_masked_sum_exactly():
    pixel = tally_pixels([(np.zeros(1, int), np.zeros(1, int))], 2, np.arange(1))
    total = pixel | {"megapixels": pixel["megapixels"] * (10**12 + 1)}
    received = decode(encode(total), layout_of(total))
    assert summarise_pixels(received, "ab", 0).confusion == [[10**12 + 1, 0], [0, 0]]


def test_nothing_but_void_scores_zero():
    assert mean_iou(tally_pixels([(np.zeros(4, int), np.full(4, -1))], 2, np.arange(1))) == 0
