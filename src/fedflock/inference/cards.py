"""What a model file says of itself, as JSON in its ONNX metadata."""

from typing import Annotated, Literal, Self

from pydantic import Field, TypeAdapter, model_validator

from fedflock.features.columns import Columns
from fedflock.features.preprocessing import Preprocessing
from fedflock.features.scenes import Frame
from fedflock.features.windows import Windowing
from fedflock.records import Record

CARD_KEY = "fedflock"
PIPELINE_KEY = "fedflock.pipeline"
"""Beside the card of a file that holds several networks: how they are joined."""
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


class ObjectCard(_Card):
    task: Literal["objects"] = "objects"
    labels: list[str] = Field(min_length=1)
    preprocessing: Frame
    threshold: float = Field(ge=0, le=1)
    """The working confidence: the one that gave the best F1 on validation."""


class MaskCard(_Card):
    task: Literal["masks"] = "masks"
    preprocessing: Frame
    values: list[Annotated[int, Field(ge=0, lt=2**16)]]
    """For each label, what stands for it in the masks that the model learnt from."""
    void: int | Literal["none", "auto"] = "auto"
    """As in training, so that `evaluate` need not be told again."""

    @model_validator(mode="after")
    def _has_a_value_for_each_label(self) -> Self:
        if len(self.values) != len(self.labels):
            raise ValueError("each label needs one value")
        return self


Card = ModelCard | SignalCard | TableCard | ObjectCard | MaskCard


def parse_card(stored: object) -> Card:
    return TypeAdapter[Card](Annotated[Card, Field(discriminator="task")]).validate_python(stored)
