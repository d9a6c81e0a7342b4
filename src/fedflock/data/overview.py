"""What is known of the data before it is split. It names no sample and no person."""

from dataclasses import dataclass

from fedflock.data.catalogue import NOUNS, Task


@dataclass(frozen=True)
class Overview:
    reading: str
    labels: list[str]
    samples: int
    skipped: int
    people: int
    """0 where the data has no subject ids."""
    sites: int
    """0 where the data does not say which site holds a sample."""
    has_validation: bool
    has_test: bool
    short_side: int = 0
    """Of a typical image, in pixels."""
    is_grey: bool = False
    shared_ids: bool = True
    """Whether a subject id means the same person at every site."""
    task: Task = "images"
    channels: tuple[str, ...] = ()
    """The signals, or a feature table's columns."""
    stage_seconds: int = 0
    """How long the shorter stages of signals last; 0 if that is unknown."""
    aspect: float = 1.0
    """A typical scene's width over its height."""
    small_object: float = 0.0
    """The side of the smaller boxes (tenth percentile of the root of their share of the image)."""
    mask_values: tuple[int, ...] = ()
    """For each label, the value that stands for it in the user's masks."""

    @property
    def noun(self) -> str:
        return NOUNS[self.task]
