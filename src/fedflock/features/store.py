"""The images that one process holds: decoded once, with their crops and features kept warm."""

import hashlib
import math
import mmap
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import cv2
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
from fedflock.memory import allowed_bytes
from fedflock.progress import Progress
from fedflock.threads import cores, on_all_cores

T = TypeVar("T")

_CHUNK = 16
_PAGE_GROUP = 2**20
_SHARE_OF_MEMORY = 1 / 8


class View(NamedTuple):
    """Every image under one preprocessing."""

    pixels: Pixels
    face_missing: NDArray[np.bool_]


class _Facts(NamedTuple):
    digest: bytes
    short_side: int
    aspect: float
    is_grey: bool
    image: Pixels | None


class _Room:
    """Bytes that several threads draw on."""

    def __init__(self, size: int) -> None:
        self._left, self._lock = size, threading.Lock()

    def take(self, size: int) -> bool:
        with self._lock:
            fits = size <= self._left
            self._left -= size * fits
            return fits


class ImageStore:
    """Holds a catalogue's readable samples; the rest join `skipped`.

    Up to `memory` bytes of decoded images are kept, and as many of arrays; fewer where the process
    is allowed little. Further arrays lie in nameless files in the cache, so a data set need not fit
    in memory. With no `memory` at all, as on a small device, a backbone is unloaded too as soon as
    it has run.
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
        self._progress = progress
        self._memory = min(memory, int(_SHARE_OF_MEMORY * allowed_bytes()))
        self._image_room = _Room(self._memory if catalogue.pixels is None else 0)
        self._array_room = _Room(self._memory)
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

    def masks(self, frame: Frame) -> Pixels:
        """All masks at the frame's size, for training, which cannot decode a photo's every step."""
        return self.keep(("masks", frame), lambda: self._make_masks(frame))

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
            self._array_room = _Room(self._memory)

    def page_out(self) -> None:
        """Leave arrays that lie in files to the system's cache, rather than to this process."""
        if hasattr(mmap, "MADV_DONTNEED"):
            for mapped in self._maps:
                mapped.madvise(mmap.MADV_DONTNEED)

    def _read(self) -> None:
        samples = self.catalogue.samples

        def examine(rows: Integers) -> list[tuple[Sample, _Facts | Skipped]]:
            return [(samples[row], self._examine(samples[row])) for row in rows.tolist()]

        with self._progress.task("Reading images", len(samples)) as advance:
            # A table's rows are too small to be worth a thread.
            spread = on_all_cores if self.catalogue.pixels is None else map
            for examined in spread(examine, _chunks(len(samples))):
                advance(len(examined))
                for sample, facts in examined:
                    self._add(sample, facts)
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
        # Decided here, or the photos that are not kept would pile up while they wait their turn.
        kept = image if self._image_room.take(image.nbytes) else None
        return _Facts(digest.digest()[:16], min(height, width), width / height, is_grey, kept)

    def _add(self, sample: Sample, facts: _Facts | Skipped) -> None:
        if isinstance(facts, Skipped):
            self.skipped.append(facts)
            return
        if facts.image is not None:
            self._decoded[len(self.samples)] = facts.image
        self.samples.append(sample)
        self.digests.append(facts.digest)
        self.short_sides.append(facts.short_side)
        self.aspects.append(facts.aspect)
        self.is_grey &= facts.is_grey

    def _make_view(self, preprocessing: Preprocessing | Frame) -> View:
        count = len(self.samples)
        view = View(self.allocate((count, *preprocessing.shape), np.uint8), np.zeros(count, bool))

        def prepare(rows: Integers) -> Integers:
            for row in rows.tolist():
                view.pixels[row], view.face_missing[row] = preprocessing(self.image(row))
            return rows

        self._fill(f"Cropping ({preprocessing.crop})", prepare, view.pixels)
        return view

    def _make_masks(self, frame: Frame) -> Pixels:
        masks = self.allocate((len(self.samples), frame.height, frame.width), np.uint8)

        def fit(rows: Integers) -> Integers:
            for row in rows.tolist():
                size, method = (frame.width, frame.height), cv2.INTER_NEAREST_EXACT
                masks[row] = cv2.resize(self.mask(row), size, interpolation=method)
            return rows

        self._fill("Reading masks", fit, masks)
        return masks

    def _fill(
        self, description: str, work: Callable[[Integers], Integers], *arrays: NDArray[Any]
    ) -> None:
        """Work through all rows, keeping few of the `arrays`' pages resident on the way."""
        with self._progress.task(description, len(self.samples)) as advance:
            for rows in on_all_cores(work, _chunks(len(self.samples))):
                for array in arrays:
                    _page_out_rows(array, rows)
                advance(len(rows))
        self.page_out()

    def _make_features(self, preprocessing: Preprocessing, source: Pass) -> Floats:
        backbone = load_backbone(source.backbone, preprocessing.size)
        cache = FeatureCache(f"{backbone.digest}/{source.mirrored}")
        pixels = self.view(preprocessing).pixels
        features = self.allocate((len(pixels), backbone.width), np.float16)

        def extract(rows: Integers) -> Integers:
            # Keyed by what the backbone sees, so that no change to cropping can go unnoticed.
            keys = [hashlib.sha256(pixels[row].data).digest()[:16] for row in rows]
            fresh = {}
            for row, key, cached in zip(rows, keys, cache.get(keys), strict=True):
                if cached:
                    features[row] = np.frombuffer(cached, np.float16)
                else:
                    features[row] = backbone(pixels[row], mirrored=source.mirrored).clip(-6e4, 6e4)
                    fresh[key] = features[row].tobytes()
            if fresh:
                cache.put(fresh)
            return rows

        description = f"Features ({source.backbone.partition('.')[0]}, {preprocessing.crop})"
        self._fill(description, extract, pixels, features)
        if not self._memory:
            backbone.unload()
        return features

    def allocate(self, shape: Sequence[int], dtype: DTypeLike) -> NDArray[Any]:
        """An array to fill: in memory while there is room, else in a nameless file."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if self._array_room.take(size):
            return np.empty(shape, dtype)
        with tempfile.TemporaryFile(dir=cache_folder()) as file:
            if size > (free := shutil.disk_usage(cache_folder()).free):
                raise FedflockError(
                    f"This data needs {size / 1e9:,.1f} GB in {cache_folder()}, which has "
                    f"{free / 1e9:,.1f}: point XDG_CACHE_HOME at a larger disk, or use smaller "
                    "image sizes."
                )
            file.truncate(size)
            if hasattr(os, "posix_fallocate"):  # Otherwise a full disk is a crash, not an error.
                os.posix_fallocate(file.fileno(), 0, size)
            self._maps.append(mapped := mmap.mmap(file.fileno(), size))
            return np.ndarray(shape, dtype, mapped)


def _changed(path: str | None, error: UnreadableImage) -> FedflockError:
    return FedflockError(f"{path} changed during the run ({error}): start again.")


def _page_out_rows(array: NDArray[Any], rows: Integers) -> None:
    """Only those rows: going over a whole large file each time would take quadratic time."""
    if isinstance(array.base, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        start, end = (int(row) * array.strides[0] for row in (rows[0], rows[-1] + 1))
        # Reading a page also brings in its neighbours, those just released among them.
        start = max(start // _PAGE_GROUP - 1, 0) * _PAGE_GROUP
        array.base.madvise(mmap.MADV_DONTNEED, start, end - start)


def _chunks(count: int) -> Iterator[Integers]:
    """Few rows to a chunk where there are few in all, so that every core gets some."""
    size = min(max(count // (4 * cores()), 1), _CHUNK)
    return (np.arange(start, min(start + size, count)) for start in range(0, count, size))
