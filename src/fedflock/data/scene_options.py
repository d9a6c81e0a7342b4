"""What the user may have to say about annotated scenes."""

from typing import Annotated, Literal

from pydantic import Field

from fedflock.records import Auto, Record


class SceneOptions(Record):
    annotations: Literal["yolo", "coco", "voc", "masks", "none"] | Auto = "auto"
    site_field: str = ""
    subject_field: str = ""
    """Fields of a JSON file's images. Images that lack a field named here are left out."""
    void: Annotated[int, Field(ge=0, le=255)] | Literal["none"] | Auto = "auto"
    """The mask value that is neither trained on nor scored."""
