import numpy as np
import pytest
from skimage import data

from fedflock.errors import FedflockError
from fedflock.features import cache
from fedflock.features.faces import YUNET_VARIABLE, best_finder, face_finder
from fedflock.features.preprocessing import Preprocessing, portrait_box

FACE = Preprocessing(crop="face", size=32, finder="cascade")


def test_the_cascade_finds_a_face_that_scikit_image_ships():
    x, y, width, height = face_finder("cascade")(data.astronaut())[0]
    assert (x + width / 2, y + height / 2) == pytest.approx((225, 120), abs=20)
    assert not FACE(data.astronaut()).face_missing


def test_a_missing_face_is_said_and_the_portrait_stands_in():
    image = np.tile(np.arange(200, dtype=np.uint8)[:, None], (150, 1, 3))
    pixels, missing = FACE(image)
    assert missing
    assert (pixels == Preprocessing(crop="portrait", size=32)(image).pixels).all()


@pytest.mark.parametrize("left", [70, 150, 230])
def test_the_portrait_follows_the_subject(left):
    image = np.full((240, 400, 3), 200, np.uint8)
    image[40:160, left : left + 100] = 50
    box = portrait_box(image)
    assert (box.x + box.width / 2, box.y) == pytest.approx((left + 50, 40), abs=8)


@pytest.mark.parametrize("crop", ["whole", "portrait", "face"])
@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (900, 2), (25, 25)])
def test_any_shape_becomes_the_models_input(crop, shape):
    preprocessing = Preprocessing(crop=crop, size=16, grey=True, finder="cascade")
    pixels = preprocessing(np.full((*shape, 3), 9, np.uint8)).pixels
    assert pixels.tolist() == np.full((16, 16, 1), 9).tolist()


def test_a_wrong_yunet_file_is_refused(tmp_path, monkeypatch):
    (tmp_path / "other.onnx").write_bytes(b"other")
    monkeypatch.setenv(YUNET_VARIABLE, str(tmp_path / "other.onnx"))
    with pytest.raises(FedflockError, match="not the YuNet"):
        best_finder()


def test_the_feature_cache_is_private_keyed_and_bounded(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(cache, "MAX_BYTES", 200_000)
    features = cache.FeatureCache("settings")
    for number in range(100):
        features.put({bytes([number]): bytes(10_000)})
    assert features.get([bytes([0]), bytes([99])]) == [None, bytes(10_000)]
    assert cache.FeatureCache("other").get([bytes([99])]) == [None]
    status = (tmp_path / "fedflock" / "features.sqlite").stat()
    assert status.st_size < 300_000
    assert not status.st_mode & 0o077
