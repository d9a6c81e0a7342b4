"""A site's own terms. A coordinator is told them, and cannot lower them."""

from typing import Annotated, Literal

from pydantic import Field

from fedflock.records import Record


class Policy(Record):
    inspected: bool = False
    """Whether the coordinator may see this site's replies unmasked."""
    train: bool = True
    min_people: int = Field(2, ge=1, le=1_000_000)
    min_sites: int = Field(2, ge=2, le=100)
    epsilon: Annotated[float, Field(gt=0)] | Literal["none"] = "none"
    """The most that any one person may spend, over all runs."""
    delta: float = Field(1e-6, gt=0, le=0.01)
    one_split: bool = False
    """Refuse a run that would deal people into other folds than the first did."""
    peers: list[str] = Field(default_factory=list, max_length=100)
    """If any are given, the only mask keys that this site will pair with."""
    models: list[str] = Field(default_factory=list, max_length=100)
    """Pretrained models allowed besides the default ones; `*` is a wildcard."""
    max_size: int = Field(256, ge=8)
    max_batch_megabytes: int = Field(2048, ge=1)
    """Of annotated scenes, whose frames are larger than `max_size`; as estimated."""
    max_epochs: float = Field(20, gt=0)
