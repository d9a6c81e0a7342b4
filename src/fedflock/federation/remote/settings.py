"""What the coordinator of a real federation chooses. docs/deployment.md explains each."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from fedflock.records import Auto, Record

MAX_MEMBERS = 100
"""Masking costs each site a key stream for every other."""

Compression = Literal["none", "int8", "top"]


class FederationSettings(Record):
    mode: Literal["masked", "inspected"] = "masked"
    train: list[str] | Auto = "auto"
    evaluate: list[str] = Field(default_factory=list)
    quorum: Annotated[int, Field(ge=1, le=MAX_MEMBERS)] | Auto = "auto"
    deadline: float = Field(600, gt=0, le=40_000)
    wait: float = Field(600, ge=0)
    compression: Compression = "none"
    keep: float = Field(0.1, gt=0, le=1)
    weight_cap: float = Field(20, ge=1)
    reply_megabytes: int = Field(256, ge=1, le=4096)

    @field_validator("train", "evaluate", mode="before")
    @classmethod
    def _listed(cls, names: Any) -> Any:
        if isinstance(names, str) and names != "auto":
            return [name.strip() for name in names.split(",")]
        return names


class PrivacySettings(Record):
    epsilon: Annotated[float, Field(ge=0.01, le=100)] | Literal["none"] = "none"
    delta: float = Field(1e-6, gt=0, le=0.01)
    clip: float = Field(1.0, gt=0, le=1000)
    images_per_person: Annotated[int, Field(ge=1, le=100_000)] | Auto = "auto"
