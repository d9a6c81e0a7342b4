"""A few test scenes as annotated and as predicted, for the report of a local run."""

import numpy as np

from fedflock.arrays import Pixels
from fedflock.data.catalogue import SCENE_TASKS
from fedflock.data.splits import TEST
from fedflock.features.preprocessing import resize
from fedflock.inference.drawing import draw_mask, draw_objects
from fedflock.inference.model import MaskModel, ObjectModel, open_model
from fedflock.learners.scenes.truth import true_objects, true_pixels
from fedflock.learners.site import ImageSite
from fedflock.runs.design import plan_split
from fedflock.runs.holdings import Holdings
from fedflock.runs.report import Example
from fedflock.settings import Settings

_SHOWN = 6
_LONGER_SIDE = 480


def draw_examples(holdings: Holdings, settings: Settings, exported: bytes) -> list[Example]:
    """They are spread evenly over the files, with no regard to how well the model does."""
    data = holdings.overview
    if data.task not in SCENE_TASKS:
        return []
    model = open_model(exported)
    assert isinstance(model, ObjectModel | MaskModel)
    site = holdings.as_one_site(settings, plan_split(settings, data), data.labels)
    rows = site.rows_in((TEST,) if settings.folds == 1 else (0,))
    parts = np.array_split(rows, _SHOWN)
    return [_example(model, site, int(part[len(part) // 2])) for part in parts if len(part)]


def _example(model: ObjectModel | MaskModel, site: ImageSite, row: int) -> Example:
    image = site.store.image(row)
    shown = _fitted(image)
    if isinstance(model, ObjectModel):
        truth = draw_objects(shown, true_objects(site, row)[0], model.labels)
        answer = draw_objects(shown, model.objects(image, model.card.threshold), model.labels)
    else:
        truth = draw_mask(shown, true_pixels(site, row), model.labels)
        answer = draw_mask(shown, model.places(image, shown.shape[1::-1]), model.labels)
    return Example(site.store.samples[row].path, truth, answer)


def _fitted(image: Pixels) -> Pixels:
    height, width = image.shape[:2]
    scale = _LONGER_SIDE / max(height, width)
    return resize(image, max(round(width * scale), 1), max(round(height * scale), 1))
