"""Say what was understood of the data."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from fedflock.data import Skipped
from fedflock.progress import Progress
from fedflock.runs.holdings import Holdings
from fedflock.settings import Overrides, resolve

_MOST_LISTED = 30


@dataclass(frozen=True)
class Inspection:
    """Each dictionary counts samples. It is empty where the data does not say."""

    reading: str
    noun: str
    """What a sample is: an image, a window or a row."""
    channels: tuple[str, ...]
    """The signals, or a feature table's columns."""
    samples: int
    labels: dict[str, int]
    people: dict[str, int]
    sites: dict[str, int]
    parts: dict[str, int]
    duplicates: int
    """Samples whose values repeat an earlier sample's."""
    skipped: list[Skipped]
    notes: list[str]

    def lines(self) -> list[str]:
        """Everything but the skipped files."""
        lines = [f"Read {self.samples:,} {self.noun}s as {self.reading}."]
        if self.channels:
            lines.append(f"Inputs ({len(self.channels):,}): {', '.join(self.channels)}")
        counted = {"Labels": self.labels, "People": self.people, "Sites": self.sites}
        for title, counts in (counted | {"Parts": self.parts}).items():
            listed = [f"{name} {count:,}" for name, count in counts.items()]
            if len(listed) > _MOST_LISTED and title != "Labels":
                listed[_MOST_LISTED:] = ["..."]
            if listed:
                lines.append(f"{title} ({len(counts):,}): {', '.join(listed)}")
        if not self.people:
            lines.append("No subject ids, so the same person may be in training and in test.")
        if self.duplicates:
            lines.append(
                f"Copies of other {self.noun}s: {self.duplicates:,}. Copies never straddle a split."
            )
        return [*lines, *self.notes]

    def __str__(self) -> str:
        skipped = [f"  {name}: {reason}" for name, reason in self.skipped]
        return "\n".join([*self.lines(), f"Skipped: {len(skipped):,}", *skipped])


def inspect(
    data: str | os.PathLike[str],
    *,
    layout: str | None = None,
    set: Overrides = (),
    quiet: bool = False,
) -> Inspection:
    """Read the data as `train` would, decoding every image and recording.

    Args:
        data: A folder of images or signals, or a CSV file.
        layout: A template such as `{site}/{label}/{subject}_*.jpg`.
        set: Settings under `data`, such as a label map.
        quiet: Print nothing on standard error.
    """
    settings = resolve(None, set, {"data.layout": layout})
    return inspection_of(Holdings(Path(data), settings, Progress(quiet=quiet), memory=0))


def inspection_of(holdings: Holdings) -> Inspection:
    store = holdings.store
    return Inspection(
        reading=store.catalogue.reading,
        noun=holdings.overview.noun,
        channels=holdings.overview.channels,
        samples=len(store.samples),
        labels=_count(sample.label for sample in store.samples),
        people=_count(sample.subject for sample in store.samples),
        sites=_count(sample.site for sample in store.samples),
        parts=_count(sample.part for sample in store.samples),
        duplicates=len(store.digests) - len(frozenset(store.digests)),
        skipped=store.skipped,
        notes=store.catalogue.notes,
    )


def _count(names: Iterable[str | None]) -> dict[str, int]:
    return dict(sorted(Counter(name for name in names if name).items()))
