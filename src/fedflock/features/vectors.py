"""The windows or table rows that one process holds, with their feature vectors kept warm."""

import hashlib
import threading
from collections import Counter, defaultdict
from functools import lru_cache
from pathlib import Path

import numpy as np

from fedflock.arrays import Floats, Integers
from fedflock.data.catalogue import Catalogue, Sample, Skipped
from fedflock.data.recordings import read_recording
from fedflock.errors import FedflockError
from fedflock.features.columns import Columns
from fedflock.features.windows import MAX_CHANNELS, Series, Windowing
from fedflock.progress import Progress

Vectoriser = Windowing | Columns


class VectorStore:
    """Holds a catalogue's samples that have any value; the rest join `skipped`."""

    def __init__(self, catalogue: Catalogue, progress: Progress) -> None:
        self.catalogue = catalogue
        self.samples: list[Sample] = []
        self.skipped = list(catalogue.skipped)
        self.digests: list[bytes] = []
        """Of the values, so that copies match whatever their names."""
        self.channels = tuple(catalogue.columns)
        """The signals or the columns that there are."""
        self._series: dict[str, Series] = {}
        self._lock = threading.Lock()
        self._vectors = lru_cache(maxsize=4)(self._make_vectors)
        self._bins = lru_cache(maxsize=16)(self._make_bins)
        if catalogue.task == "table":
            self._read_rows()
        else:
            self._read_recordings(progress)
        if not self.samples:
            name, reason = self.skipped[-1]
            raise FedflockError(f"Nothing in {catalogue.root} is usable ({name}: {reason}).")
        self.keys = np.frombuffer(b"".join(digest[:8] for digest in self.digests), "<u8")
        """A random number for each sample that does not depend on which site holds it."""

    def vectors(self, vectoriser: Vectoriser) -> Floats:
        with self._lock:
            return self._vectors(vectoriser)

    def bins(self, vectoriser: Vectoriser, edges: Floats) -> Integers:
        """How many of its feature's `edges` each value exceeds; one more than all for a gap."""
        with self._lock:
            return self._bins(vectoriser, edges.astype(np.float32).tobytes())

    def forget(self) -> None:
        """Drop the vectors, which are made again when asked for."""
        self._vectors.cache_clear()
        self._bins.cache_clear()

    def page_out(self) -> None:
        """Nothing lies in files."""

    def _read_rows(self) -> None:
        values = np.column_stack(list(self.catalogue.columns.values()))
        for sample in self.catalogue.samples:
            if np.isnan(row := values[sample.row]).all():
                self.skipped.append(Skipped(sample.path, "no values"))
            else:
                self.samples.append(sample)
                # Two people may well share a few rounded values, and are no copies for that.
                self.digests.append(_digest(ascii(sample.subject).encode(), row.tobytes()))

    def _read_recordings(self, progress: Progress) -> None:
        from fedflock.features.conditioning import condition

        by_recording: dict[str | None, list[Sample]] = defaultdict(list)
        for sample in self.catalogue.samples:
            by_recording[sample.recording].append(sample)
        self.skipped += (Skipped(s.path, "no recording") for s in by_recording.pop(None, []))
        channels: Counter[str] = Counter()
        with progress.task("Reading signals", len(by_recording)) as advance:
            for path, samples in by_recording.items():
                channels.update((recording := read_recording(Path(str(path)))).keys())
                if len(channels) > MAX_CHANNELS:
                    raise FedflockError(
                        f"{path} brings the recordings to {len(channels)} channels and the limit "
                        f"is {MAX_CHANNELS}: remove columns, and name each alike in every file."
                    )
                series = self._series[str(path)] = condition(recording)
                whole = _digest(*(values.tobytes() for values in series.values()))
                heard = np.any([~np.isnan(values) for values in series.values()], axis=0)
                kept = [s for s in samples if (s.second or 0) < len(heard) and heard[s.second]]
                self.samples += kept
                self.digests += (_digest(whole, b"%d" % (s.second or 0)) for s in kept)
                if silent := len(samples) - len(kept):
                    name = str(path).removeprefix(f"{self.catalogue.root}/")
                    reason = f"no signal in {silent:,} labelled windows; it lasts {len(heard):,} s"
                    self.skipped.append(Skipped(name, reason))
                advance(1)
        self.channels = tuple(sorted(channels))
        for channel, count in sorted(channels.items()):
            if lacking := len(by_recording) - count:
                self.catalogue.notes.append(f"Recordings with no {channel}: {lacking:,}.")

    def _make_vectors(self, vectoriser: Vectoriser) -> Floats:
        if isinstance(vectoriser, Columns):
            return vectoriser(self.catalogue.columns, np.array([s.row for s in self.samples]))
        ends: dict[str, list[int | None]] = defaultdict(list)
        for sample in self.samples:
            ends[str(sample.recording)].append(sample.second)
        return np.concatenate([vectoriser(self._series[p], np.array(ends[p])) for p in ends])

    def _make_bins(self, vectoriser: Vectoriser, packed_edges: bytes) -> Integers:
        vectors = self._vectors(vectoriser)
        edges = np.frombuffer(packed_edges, np.float32).reshape(vectors.shape[1], -1)
        bins = np.empty(vectors.shape, np.uint8)
        for place, values in enumerate(vectors.T):
            bins[:, place] = np.searchsorted(edges[place], values) + np.isnan(values)
        return bins


def _digest(*parts: bytes) -> bytes:
    return hashlib.sha256(b"".join(parts)).digest()[:16]
