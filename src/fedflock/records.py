"""The base of all plain data that is validated on its way in from a file or another party."""

from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict

T = TypeVar("T")
Auto = Literal["auto"]
"""A setting left to the program. TOML has no null."""


def _split(names: object) -> object:
    return [name.strip() for name in names.split(",")] if isinstance(names, str) else names


Names = Annotated[list[str], BeforeValidator(_split)]
"""A list, or one text with commas in it."""


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def unless_auto(setting: T | Auto, default: T) -> T:
    return default if setting == "auto" else setting
