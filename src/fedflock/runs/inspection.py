"""Say what was understood of the data."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from fedflock.data import Skipped
from fedflock.data.catalogue import SCENE_TASKS, labels_in
from fedflock.errors import FedflockError
from fedflock.features.store import ImageStore
from fedflock.files import cache_folder
from fedflock.progress import Progress
from fedflock.runs.holdings import Holdings
from fedflock.runs.preview import draw_samples, require_picture_name
from fedflock.settings import Overrides, resolve

_MOST_LISTED = 30


@dataclass(frozen=True, repr=False)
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
    is_of_scenes: bool = False
    boxes: dict[str, int] = field(default_factory=dict)
    """For each class. `labels` then counts the images that show it."""
    empty: int = 0
    """Scenes that show no class."""
    drawing: Path | None = None
    """A picture of a few scenes with their annotations."""

    def lines(self) -> list[str]:
        """Everything but the skipped files."""
        lines = [f"Read {self.samples:,} {self.noun}s as {self.reading}."]
        if self.channels:
            lines.append(f"Inputs ({len(self.channels):,}): {', '.join(self.channels)}")
        counted = {"Labels": self.labels, "People": self.people, "Sites": self.sites}
        if self.boxes:
            lines.append(f"Boxes: {sum(self.boxes.values()):,}. Images with none: {self.empty:,}.")
            counted["Labels"] = self.boxes
        for title, counts in (counted | {"Parts": self.parts}).items():
            listed = [f"{name} {count:,}" for name, count in counts.items()]
            if len(listed) > _MOST_LISTED and title != "Labels":
                listed[_MOST_LISTED:] = ["..."]
            if listed:
                lines.append(f"{title} ({len(counts):,}): {', '.join(listed)}")
        if not self.people:
            same = "person or scene" if self.is_of_scenes else "person"
            lines.append(f"No subject ids, so the same {same} may be in training and in test.")
        if self.duplicates:
            lines.append(
                f"Copies of other {self.noun}s: {self.duplicates:,}. Copies never straddle a split."
            )
        return [*lines, *self.notes]

    def __repr__(self) -> str:
        skipped = [f"  {name}: {reason}" for name, reason in self.skipped]
        drawn = [f"A few samples are drawn in {self.drawing}"] if self.drawing else []
        return "\n".join([*self.lines(), f"Skipped: {len(skipped):,}", *skipped, *drawn])


def inspect(
    data: str | os.PathLike[str],
    *,
    layout: str | None = None,
    set: Overrides = (),
    draw: str | os.PathLike[str] | None = None,
    quiet: bool = False,
) -> Inspection:
    """Read the data as `train` would, decoding every image and recording.

    Args:
        data: A folder of images or signals, or a CSV file.
        layout: A template such as `{site}/{label}/{subject}_*.jpg`.
        set: Settings under `data`, such as a label map.
        draw: Where to save a picture of a few boxes or masks; by default, in the cache folder.
        quiet: Print nothing on standard error.
    """
    settings = resolve(None, set, {"data.layout": layout})
    if draw is not None:
        require_picture_name(Path(draw))
    holdings = Holdings(Path(data), settings, Progress(quiet=quiet), memory=0)
    inspection, store = inspection_of(holdings), holdings.store
    if isinstance(store, ImageStore) and inspection.is_of_scenes:
        path = cache_folder() / "inspect.png" if draw is None else Path(draw)
        draw_samples(store, holdings.overview.labels, path)
        return replace(inspection, drawing=path)
    if draw is not None:
        raise FedflockError(f"{data} has no boxes or masks to draw: drop --draw.")
    return inspection


def inspection_of(holdings: Holdings) -> Inspection:
    store = holdings.store
    shown = (labels_in(store.catalogue, sample) for sample in store.samples)
    return Inspection(
        reading=store.catalogue.reading,
        noun=holdings.overview.noun,
        channels=holdings.overview.channels,
        samples=len(store.samples),
        labels=_count(label for labels in shown for label in labels),
        people=_count(sample.subject for sample in store.samples),
        sites=_count(sample.site for sample in store.samples),
        parts=_count(sample.part for sample in store.samples),
        duplicates=len(store.digests) - len(frozenset(store.digests)),
        skipped=store.skipped,
        notes=store.catalogue.notes,
        is_of_scenes=store.catalogue.task in SCENE_TASKS,
        boxes=_count(box.label for sample in store.samples for box in sample.boxes),
        empty=sum(not sample.label for sample in store.samples),
    )


def _count(names: Iterable[str | None]) -> dict[str, int]:
    return dict(sorted(Counter(name for name in names if name).items()))
