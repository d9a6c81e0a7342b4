"""The base of all plain data that is validated on its way in from a file or another party."""

from typing import Literal, TypeVar

from pydantic import BaseModel, ConfigDict

T = TypeVar("T")
Auto = Literal["auto"]
"""A setting left to the program. TOML has no null."""


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def unless_auto(setting: T | Auto, default: T) -> T:
    return default if setting == "auto" else setting
