"""What a pipeline is made of, as plain data for requests and for the model's file."""

from typing import Literal

from pydantic import Field

from fedflock.features.preprocessing import MAX_SIZE
from fedflock.features.scenes import Frame
from fedflock.records import Record

CELL = 4
"""The side, in pixels of SegNet's input, of what it gives one answer for."""
POOLINGS = 3
SEGNET_STRIDE = CELL * 2**POOLINGS
"""What the sides of SegNet's input must be multiples of."""

Stage = Literal["segnet", "backbone", "head"]


class Description(Record):
    """How a patch becomes the head's input."""

    backbone: str
    patch: int = Field(ge=16, le=MAX_SIZE)
    textures: bool


class Design(Record):
    task: Literal["images", "objects", "masks"]
    segnet: Frame | None
    """Its input. Class folders have no SegNet: the whole image is the one region."""
    description: Description | None
    """Without one, there is no head, and SegNet names its own regions."""
