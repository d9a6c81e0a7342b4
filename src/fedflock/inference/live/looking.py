"""From `watch`'s options to the way that a model is shown the frames."""

import math
from dataclasses import dataclass
from functools import partial
from typing import cast, get_args

from fedflock.errors import FedflockError, unknown_name
from fedflock.features.faces import FinderName, finder_at_hand
from fedflock.inference.live.framing import is_about_faces
from fedflock.inference.live.sight import FaceSight, FrameSight, Sight, see_objects, see_pixels
from fedflock.inference.model import Model, ObjectModel, SceneModel
from fedflock.progress import Progress


@dataclass(frozen=True)
class Looking:
    faces: bool | None
    finder: str | None
    smooth_s: float
    thorough: bool
    min_confidence: float | None

    def __post_init__(self) -> None:
        if not 0 <= self.smooth_s < math.inf:
            raise FedflockError(f"--smooth is {self.smooth_s}: give 0 or more seconds.")
        if self.finder is not None and self.finder not in get_args(FinderName):
            raise unknown_name("face finder", self.finder, get_args(FinderName))

    def sight(self, model: Model | SceneModel, progress: Progress) -> Sight:
        if isinstance(model, Model):
            return self._labelling(model, progress)
        if self.faces or self.finder:
            raise FedflockError("This run sees whole scenes: leave --faces and --finder off.")
        if isinstance(model, ObjectModel):
            return partial(see_objects, model, self.min_confidence)
        return partial(see_pixels, model)

    def _labelling(self, model: Model, progress: Progress) -> Sight:
        preprocessing, faces = model.card.preprocessing, self.faces
        if faces is None and not (faces := is_about_faces(model.labels, preprocessing)):
            progress.say("Labelling whole frames. If this model is for faces, add --faces.")
        if not faces:
            return FrameSight(model, self.smooth_s, thorough=self.thorough)
        finder = cast(FinderName | None, self.finder) or preprocessing.finder or finder_at_hand()
        if finder == "cascade" and not self.finder:
            progress.say(
                "Finding faces with the cascade, which must first see each from the front. "
                "--finder yunet downloads a better finder."
            )
        return FaceSight(model, self.smooth_s, finder, thorough=self.thorough)
