"""A few test scenes as annotated and as predicted, for the report of a local run."""

import os

import numpy as np

from fedflock.data.catalogue import SCENE_TASKS
from fedflock.data.splits import TEST
from fedflock.features.store import ImageStore
from fedflock.inference.drawing import draw_mask, draw_objects
from fedflock.inference.model import MaskModel, ObjectModel, open_model
from fedflock.runs.design import plan_split
from fedflock.runs.holdings import Holdings
from fedflock.runs.preview import draw_annotations, thumbnail
from fedflock.runs.report import Example
from fedflock.settings import Settings

_SHOWN = 4


def draw_examples(holdings: Holdings, settings: Settings, exported: bytes) -> list[Example]:
    """They are spread evenly over the files, with no regard to how well the model does."""
    data = holdings.overview
    if data.task not in SCENE_TASKS:
        return []
    model = open_model(exported)
    assert isinstance(model, ObjectModel | MaskModel)
    site = holdings.as_one_site(settings, plan_split(settings, data), data.labels)
    parts = np.array_split(site.rows_in((TEST,) if settings.folds == 1 else (0,)), _SHOWN)
    return [_example(model, site.store, int(part[len(part) // 2])) for part in parts if len(part)]


def _example(model: ObjectModel | MaskModel, store: ImageStore, row: int) -> Example:
    image, shown = store.image(row), thumbnail(store, row)
    if isinstance(model, ObjectModel):
        answer = draw_objects(shown, model.objects(image, model.card.threshold), model.labels)
    else:
        places = model.places(image, (shown.shape[1], shown.shape[0]))
        answer = draw_mask(shown, places, model.labels)
    name = os.path.relpath(store.samples[row].path, store.catalogue.root)
    return Example(name, draw_annotations(shown, store, row, model.labels), answer)
