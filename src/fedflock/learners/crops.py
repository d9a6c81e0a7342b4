"""Which crops are worth considering for this data."""

from functools import cache

from fedflock.arrays import Arrays
from fedflock.data.splits import Cells
from fedflock.features.faces import FinderName, best_finder
from fedflock.features.preprocessing import Crop, Preprocessing
from fedflock.federation.seam import add_up
from fedflock.learners.census import ProbeFaces
from fedflock.learners.learner import Job

_ALREADY_CROPPED = 96
"""Images this small have no pixels to spare."""
_MOSTLY_FOUND = 0.75


class CropCandidates:
    def __init__(self, job: Job, size: int, *, grey: bool) -> None:
        self._job, self._size, self._grey = job, size, grey
        self._probe = cache(self._probe_cell)
        self._finder = cache(self._choose_finder)

    def __call__(self, cells: Cells) -> list[Preprocessing]:
        """Tightest first. A face crop is offered only where faces are mostly found in `cells`."""
        setting = self._job.settings.image.crop
        crops: list[Crop]
        if setting != "auto":
            crops = [setting]
        elif self._job.overview.short_side <= _ALREADY_CROPPED:
            crops = ["whole"]
        else:
            faces = add_up(map(self._probe, cells))
            crops = ["portrait", "whole"]
            if faces["found"] >= _MOSTLY_FOUND * faces["probed"]:
                crops.insert(0, "face")
        return [
            Preprocessing(
                crop=crop,
                size=self._size,
                grey=self._grey,
                finder=self._finder() if crop == "face" else None,
            )
            for crop in crops
        ]

    def _probe_cell(self, cell: int) -> Arrays:
        return self._job.federation.total(ProbeFaces(cell=cell, finder=self._finder()))

    def _choose_finder(self) -> FinderName:
        setting = self._job.settings.image.finder
        return best_finder() if setting == "auto" else setting
