"""What the user may have to say about annotated scenes."""

from fedflock.records import Record


class SceneOptions(Record):
    pass
