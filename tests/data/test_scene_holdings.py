import hashlib

import numpy as np
import pytest
from PIL import Image
from scenes import CLASSES, MASK_CLASSES, write_masks, write_objects

import fedflock
from fedflock.data.splits import SplitPlan
from fedflock.features.scenes import Frame
from fedflock.inference.drawing import label_colour
from fedflock.progress import Progress
from fedflock.runs.holdings import Holdings
from fedflock.settings import Settings


def hold(data):
    return Holdings(data, Settings(learner="head"), Progress(quiet=True))


def test_objects(tmp_path):
    holdings = hold(write_objects(tmp_path, images=14))
    overview = holdings.overview
    assert (overview.labels, overview.sites, overview.aspect) == (list(CLASSES), 3, 1.5)
    assert 0.2 < overview.small_object < 0.35
    plan = SplitPlan(by="sample", folds=1)
    site = holdings.as_one_site(Settings(device="cpu"), plan, ["apple", *CLASSES])
    assert (site.places["block"], site.classes, site.labels.any()) == (1, 4, False)
    assert holdings.store.view(Frame(width=64, height=32)).pixels.shape == (14, 32, 64, 3)


def test_masks(tmp_path):
    holdings = hold(write_masks(tmp_path, images=9, sites=0))
    overview = holdings.overview
    assert (overview.labels, overview.mask_values) == (list(MASK_CLASSES), (0, 1, 2, 3))
    assert np.array_equal(holdings.store.mask(2), Image.open(tmp_path / "masks/0002.png"))
    narrow = holdings.store.masks(Frame(width=32, height=64))[2]
    assert np.array_equal(narrow, holdings.store.mask(2)[:, 1::3])


def test_the_fingerprint_covers_annotations(tmp_path):
    objects, masks = (
        w(tmp_path / w.__name__, images=3, sites=0) for w in (write_objects, write_masks)
    )
    before = hold(objects).fingerprint, hold(masks).fingerprint
    label = objects / "labels/0000.txt"
    label.write_text(label.read_text().rstrip() + "9\n")
    Image.open(masks / "masks/0000.png").rotate(180).save(masks / "masks/0000.png")
    assert hold(objects).fingerprint != before[0]
    assert hold(masks).fingerprint != before[1]


def test_the_fingerprint_of_images_is_the_one_in_stored_runs(tmp_path):
    (tmp_path / "cat").mkdir()
    Image.new("RGB", (2, 1)).save(tmp_path / "cat/a.png")
    pixels = hashlib.sha256(b"(1, 2, 3)" + bytes(6)).digest()[:16]
    expected = hashlib.sha256(b"[('cat', None, None, None)]" + pixels).hexdigest()
    assert hold(tmp_path).fingerprint == expected


def test_inspect_counts_boxes_and_draws_them(tmp_path):
    data = write_objects(tmp_path / "data", images=7)
    found = fedflock.inspect(data, draw=tmp_path / "look.png", quiet=True)
    lines = sum(len(path.read_text().splitlines()) for path in data.glob("*/labels/*"))
    assert (sum(found.boxes.values()), found.empty) == (lines, 1)
    assert str(found).endswith(str(tmp_path / "look.png"))
    assert (np.array(Image.open(found.drawing)) == label_colour(0)).all(axis=2).any()


@pytest.mark.parametrize(("name", "message"), [("0000", "exists"), ("look", "one of the images")])
def test_the_drawing_never_harms_the_data(tmp_path, name, message):
    data = write_objects(tmp_path, images=2, sites=0)
    with pytest.raises(fedflock.FedflockError, match=message):
        fedflock.inspect(data, draw=data / f"images/{name}.png", quiet=True)


def test_inspect_draws_into_the_private_cache_by_default(tmp_path):
    found = fedflock.inspect(write_masks(tmp_path, images=3), quiet=True)
    assert found.labels["background"] == 3
    assert found.drawing.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(("name", "message"), [("a.txt", "ending in"), ("a.png", "no boxes")])
def test_what_cannot_be_drawn(bars, tmp_path, name, message):
    with pytest.raises(fedflock.FedflockError, match=message):
        fedflock.inspect(bars, draw=tmp_path / name, quiet=True)
