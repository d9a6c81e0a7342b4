"""What a coordinator and its sites tell each other before a run."""

from typing import Annotated

from pydantic import Field

from fedflock.data.catalogue import Task
from fedflock.data.splits import SplitPlan
from fedflock.features.faces import FinderName
from fedflock.federation.remote.letters import Size
from fedflock.records import Auto, Record

Label = Annotated[str, Field(min_length=1, max_length=255)]


class SiteData(Record):
    """It names no sample and no person."""

    labels: list[Label] = Field(min_length=1, max_length=1000)
    samples: Annotated[Size, Field(ge=1)]
    skipped: Size
    people: Size
    has_validation: bool
    has_test: bool
    task: Task
    channels: tuple[Label, ...] = Field(max_length=10_000)
    stage_seconds: Size
    short_side: Size
    is_grey: bool
    aspect: float = Field(ge=1e-4, le=1e4)
    small_object: float = Field(ge=0, le=1)
    mask_values: tuple[Annotated[int, Field(ge=0, le=255)], ...] = Field(max_length=1000)
    finder: FinderName
    """The best face finder that the site has."""


class Setup(Record):
    labels: list[Label] = Field(min_length=1, max_length=1000)
    renames: dict[Label, Label]
    """From sites' own labels, where those are not the agreed ones."""
    plan: SplitPlan
    learner: str = Field(max_length=20)
    threads: Annotated[int, Field(ge=1)] | Auto
