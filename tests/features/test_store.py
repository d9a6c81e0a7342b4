import numpy as np
import pytest

from fedflock import memory
from fedflock.data import read
from fedflock.features import store as store_module
from fedflock.features.preprocessing import Preprocessing
from fedflock.features.store import ImageStore
from fedflock.progress import Progress


def open_store(data, **options):
    return ImageStore(read(data), Progress(quiet=True), **options)


def is_in_a_file(array):
    return array.base is not None


@pytest.mark.parametrize("room", [0, 100_000])
def test_little_memory_changes_no_pixel(bars, room):
    roomy, tight = open_store(bars), open_store(bars, memory=room)
    crop = Preprocessing(size=64)
    assert is_in_a_file(tight.view(crop).pixels)
    assert np.array_equal(tight.view(crop).pixels, roomy.view(crop).pixels)
    assert tight.digests == roomy.digests


def test_arrays_share_an_eighth_of_the_memory_allowed(bars, monkeypatch):
    monkeypatch.setattr(store_module, "allowed_bytes", lambda: 8000)
    store = open_store(bars)
    placed = [is_in_a_file(store.allocate([size], np.uint8)) for size in (600, 600, 400)]
    assert placed == [False, True, False]
    store.forget()
    assert not is_in_a_file(store.allocate([1000], np.uint8))


def test_what_is_kept_is_made_once_until_forgotten(bars):
    store = open_store(bars)
    first = store.keep("key", object)
    assert store.keep("key", object) is first
    store.forget()
    assert store.keep("key", object) is not first


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/a/b", {"a/b/memory.max": "max\n", "a/memory.max": "5000\n"}),
        ("3:cpu:/\n4:memory:/docker/1", {"memory/memory.limit_in_bytes": "5000\n"}),
    ],
)
def test_a_containers_limit_counts(tmp_path, monkeypatch, membership, files):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")
    assert memory.allowed_bytes() == 5000
