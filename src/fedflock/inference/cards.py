"""What a model file says of itself, as JSON in its ONNX metadata."""

from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from fedflock.features.columns import Columns
from fedflock.features.preprocessing import Preprocessing
from fedflock.features.windows import Windowing
from fedflock.records import Record

CARD_KEY = "fedflock"
FORMAT = 1


class _Card(Record):
    format: Literal[1] = 1
    labels: list[str] = Field(min_length=2)
    label_map: dict[str, str] = Field(default_factory=dict)


class ModelCard(_Card):
    task: Literal["images"] = "images"
    preprocessing: Preprocessing


class SignalCard(_Card):
    task: Literal["signals"] = "signals"
    preprocessing: Windowing


class TableCard(_Card):
    task: Literal["table"] = "table"
    preprocessing: Columns
    label_column: str = ""
    subject_column: str = ""
    """As named in training, so that `evaluate` need not be told again."""


Card = ModelCard | SignalCard | TableCard


def parse_card(stored: object) -> Card:
    return TypeAdapter[Card](Annotated[Card, Field(discriminator="task")]).validate_python(stored)
