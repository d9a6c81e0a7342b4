"""The images that one process holds: decoded once, with their crops and features kept warm."""

import hashlib
import math
import mmap
import os
import tempfile
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fedflock.arrays import Floats, Integers, Pixels
from fedflock.data.catalogue import Catalogue, Sample, Skipped
from fedflock.data.images import UnreadableImage
from fedflock.data.masks import sample_mask
from fedflock.errors import FedflockError
from fedflock.features.backbones import Pass, load_backbone
from fedflock.features.cache import FeatureCache
from fedflock.features.preprocessing import Preprocessing, sample_image
from fedflock.features.scenes import Frame
from fedflock.files import cache_folder
from fedflock.progress import Progress
from fedflock.threads import on_all_cores

T = TypeVar("T")

_CHUNK = 16


class View(NamedTuple):
    """Every image under one preprocessing."""

    pixels: Pixels
    face_missing: NDArray[np.bool_]


class _Facts(NamedTuple):
    digest: bytes
    short_side: int
    aspect: float
    is_grey: bool
    image: Pixels


class ImageStore:
    """Holds a catalogue's readable samples; the rest join `skipped`.

    Up to `memory` bytes of decoded images are kept. An array larger than that lies in a nameless
    file in the cache, so a data set need not fit in memory. With no `memory` at all, as on a small
    device, a backbone is unloaded too as soon as it has run.
    """

    def __init__(self, catalogue: Catalogue, progress: Progress, memory: int = 2**30) -> None:
        self.catalogue = catalogue
        self.samples: list[Sample] = []
        self.skipped = list(catalogue.skipped)
        self.digests: list[bytes] = []
        """Of the decoded pixels, so copies match whatever their names and metadata."""
        self.short_sides: list[int] = []
        self.aspects: list[float] = []
        self.is_grey = True
        self._progress, self._memory = progress, memory
        self._decoded: dict[int, Pixels] = {}
        self._kept: dict[Hashable, Any] = {}
        self._maps: list[mmap.mmap] = []
        self._lock = threading.RLock()
        self._read()

    def image(self, row: int) -> Pixels:
        if row in self._decoded:
            return self._decoded[row]
        try:
            return sample_image(self.catalogue, self.samples[row])
        except UnreadableImage as error:
            raise _changed(self.samples[row].path, error) from None

    def mask(self, row: int) -> Pixels:
        """A scene's mask values, upright and at the mask's own size."""
        try:
            return sample_mask(self.samples[row])
        except UnreadableImage as error:
            raise _changed(self.samples[row].mask, error) from None

    def view(self, preprocessing: Preprocessing | Frame) -> View:
        return self.keep(("view", preprocessing), lambda: self._make_view(preprocessing))

    def features(self, preprocessing: Preprocessing, source: Pass) -> Floats:
        """A row for each sample, in half precision whether computed or cached."""
        if not self._memory:
            self.page_out()  # So that only the features in use are resident.
        key = "features", preprocessing, source
        return self.keep(key, lambda: self._make_features(preprocessing, source))

    def keep(self, key: Hashable, make: Callable[[], T]) -> T:
        """Make something once, and keep it until `forget`. Other makers wait meanwhile."""
        with suppress(KeyError):
            return self._kept[key]
        with self._lock:
            if key not in self._kept:
                self._kept[key] = make()
            return self._kept[key]

    def forget(self) -> None:
        """Drop all that was kept, which is made again when asked for."""
        with self._lock:
            self._kept.clear()
            self._maps.clear()

    def page_out(self) -> None:
        """Leave arrays that lie in files to the system's cache, rather than to this process."""
        if hasattr(mmap, "MADV_DONTNEED"):
            for mapped in self._maps:
                mapped.madvise(mmap.MADV_DONTNEED)

    def _read(self) -> None:
        room = self._memory if self.catalogue.pixels is None else 0
        samples = self.catalogue.samples
        with self._progress.task("Reading images", len(samples)) as advance:
            # A table's rows are too small to be worth a thread.
            examine = on_all_cores if self.catalogue.pixels is None else map
            for sample, facts in zip(samples, examine(self._examine, samples), strict=True):
                advance(1)
                if isinstance(facts, Skipped):
                    self.skipped.append(facts)
                    continue
                if (room := room - facts.image.nbytes) >= 0:
                    self._decoded[len(self.samples)] = facts.image
                self.samples.append(sample)
                self.digests.append(facts.digest)
                self.short_sides.append(facts.short_side)
                self.aspects.append(facts.aspect)
                self.is_grey &= facts.is_grey
        if not self.samples:
            name, reason = self.skipped[-1]
            raise FedflockError(
                f"No image in {self.catalogue.root} is readable ({name}: {reason})."
            )

    def _examine(self, sample: Sample) -> _Facts | Skipped:
        try:
            image = sample_image(self.catalogue, sample)
        except UnreadableImage as error:
            return Skipped(sample.path.removeprefix(f"{self.catalogue.root}{os.sep}"), str(error))
        digest = hashlib.sha256(repr(image.shape).encode())
        digest.update(image.data)
        is_grey = self.is_grey and bool((image[::4, ::4, :1] == image[::4, ::4, 1:]).all())
        height, width = image.shape[:2]
        return _Facts(digest.digest()[:16], min(height, width), width / height, is_grey, image)

    def _make_view(self, preprocessing: Preprocessing | Frame) -> View:
        count = len(self.samples)
        view = View(self.allocate((count, *preprocessing.shape), np.uint8), np.zeros(count, bool))

        def prepare(rows: Integers) -> int:
            for row in rows.tolist():
                view.pixels[row], view.face_missing[row] = preprocessing(self.image(row))
            return len(rows)

        with self._progress.task(f"Cropping ({preprocessing.crop})", count) as advance:
            for done in on_all_cores(prepare, _chunks(count)):
                self.page_out()
                advance(done)
        return view

    def _make_features(self, preprocessing: Preprocessing, source: Pass) -> Floats:
        backbone = load_backbone(source.backbone, preprocessing.size)
        cache = FeatureCache(f"{backbone.digest}/{source.mirrored}")
        pixels = self.view(preprocessing).pixels
        features = self.allocate((len(pixels), backbone.width), np.float16)

        def extract(rows: Integers) -> int:
            # Keyed by what the backbone sees, so that no change to cropping can go unnoticed.
            keys = [hashlib.sha256(pixels[row].data).digest()[:16] for row in rows]
            fresh = {}
            for row, key, cached in zip(rows, keys, cache.get(keys), strict=True):
                if cached:
                    features[row] = np.frombuffer(cached, np.float16)
                else:
                    features[row] = backbone(pixels[row], mirrored=source.mirrored).clip(-6e4, 6e4)
                    fresh[key] = features[row].tobytes()
            cache.put(fresh)
            return len(rows)

        description = f"Features ({source.backbone.partition('.')[0]}, {preprocessing.crop})"
        with self._progress.task(description, len(pixels)) as advance:
            for done in on_all_cores(extract, _chunks(len(pixels))):
                self.page_out()
                advance(done)
        if not self._memory:
            backbone.unload()
        return features

    def allocate(self, shape: Sequence[int], dtype: DTypeLike) -> NDArray[Any]:
        """An array to fill: in memory if it is small enough, else in a nameless file."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size <= self._memory:
            return np.empty(shape, dtype)
        with tempfile.TemporaryFile(dir=cache_folder()) as file:
            file.truncate(size)
            if hasattr(os, "posix_fallocate"):  # Otherwise a full disk is a crash, not an error.
                os.posix_fallocate(file.fileno(), 0, size)
            self._maps.append(mapped := mmap.mmap(file.fileno(), size))
            return np.ndarray(shape, dtype, mapped)


def _changed(path: str | None, error: UnreadableImage) -> FedflockError:
    return FedflockError(f"{path} changed during the run ({error}): start again.")


def _chunks(count: int) -> Iterator[Integers]:
    return (np.arange(start, min(start + _CHUNK, count)) for start in range(0, count, _CHUNK))
