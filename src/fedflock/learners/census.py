"""Counts that the coordinator needs before it trains anything."""

from typing import Any, ClassVar

import numpy as np

from fedflock.arrays import Arrays, Integers
from fedflock.data.catalogue import SCENE_TASKS, labels_in
from fedflock.data.splits import Cells
from fedflock.features.faces import FinderName, face_finder
from fedflock.federation.seam import Request
from fedflock.learners.site import ImageSite, Site
from fedflock.threads import on_all_cores

_IMAGES_PROBED = 8


class CountSamples(Request):
    """Label counts, and how many people they come from."""

    cells: Cells
    sums_over_samples: ClassVar[bool] = True

    def answer(self, site: Site[Any]) -> Arrays:
        rows = site.rows_in(self.cells)
        return {
            "samples": np.array(len(rows)),
            "labels": np.bincount(_labels_shown(site, rows), minlength=site.classes),
            "people": np.array(len(np.unique(site.people[rows]))),
        }


def _labels_shown(site: Site[Any], rows: Integers) -> Integers:
    """A scene counts once for each label that it shows."""
    store = site.store
    if store.catalogue.task not in SCENE_TASKS:
        return site.labels[rows]
    shown = (labels_in(store.catalogue, store.samples[row]) for row in rows)
    return np.array([site.places[label] for labels in shown for label in labels], int)


class ProbeFaces(Request):
    """How often a face is found, in a few images of one cell."""

    cell: int
    finder: FinderName
    # Only roughly so, as every site probes a few; but a thousand sites need not each do it.
    sums_over_samples: ClassVar[bool] = True

    def answer(self, site: ImageSite) -> Arrays:
        rows = sorted(site.rows_in((self.cell,)).tolist(), key=site.store.digests.__getitem__)
        find = face_finder(self.finder)
        found = list(
            on_all_cores(lambda row: bool(find(site.store.image(row))), rows[:_IMAGES_PROBED])
        )
        return {"probed": np.array(len(found)), "found": np.array(sum(found))}
