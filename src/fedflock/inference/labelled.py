"""Labelled data, read as a finished model's own data was."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedflock.data import Catalogue, Sample, read
from fedflock.data.catalogue import NOUNS, SCENE_TASKS, labels_in
from fedflock.errors import FedflockError
from fedflock.inference.model import TableModel
from fedflock.settings.schema import DataSettings

if TYPE_CHECKING:
    from fedflock.inference.model import AnyModel

_NEEDS = {
    "images": "images with one label each",
    "objects": "this detector images with boxes",
    "masks": "this segmenter images with masks",
    "signals": "signals",
    "table": "a table",
}


def read_for(models: Sequence["AnyModel"], data: Path, options: DataSettings) -> Catalogue:
    tasks = {model.card.task for model in models}
    has_scenes_to_fuse = len(models) > 1 and not tasks.isdisjoint(SCENE_TASKS)
    if not models or (len(tasks) > 1 and "table" in tasks) or has_scenes_to_fuse:
        raise FedflockError("Give one run; or to fuse, runs of tables, or of images and signals.")
    if any(model.labels != models[0].labels for model in models):
        known = " and ".join(", ".join(model.labels) for model in models)
        raise FedflockError(
            f"The runs know {known}, which cannot be fused: retrain one with a data.label_map."
        )
    options = _as_trained(models, options)
    label_map = {old: new for model in models for old, new in model.card.label_map.items()}
    catalogue = read(
        data,
        layout=options.layout or None,
        label_map=label_map | options.label_map,
        columns=options,
        paired="signals" in tasks,
        scenes=options,
    )
    is_paired = any(sample.path != sample.recording for sample in catalogue.samples)
    if catalogue.task not in tasks or (len(tasks) > 1 and not is_paired):
        needed = "a manifest with recording and time_s" if len(tasks) > 1 else _NEEDS[min(tasks)]
        may_be_folders = catalogue.task in SCENE_TASKS and "images" in tasks
        remedy = f"give {needed} instead" + ", or --set data.annotations=none" * may_be_folders
        raise FedflockError(f"{data} is read as {catalogue.reading}: {remedy}.")
    return catalogue


def require_known(labels: Sequence[str], catalogue: Catalogue, samples: Sequence[Sample]) -> None:
    used = {label for sample in samples for label in labels_in(catalogue, sample)}
    things = {"objects": "boxes", "masks": "pixels"}.get(
        catalogue.task, f"{NOUNS[catalogue.task]}s"
    )
    unknown = sorted(used.difference(labels))
    if unknown and catalogue.task in SCENE_TASKS and all(map(str.isdecimal, used)):
        raise FedflockError(
            f"The model knows {', '.join(labels)}, and the classes in {catalogue.root} have only "
            "numbers: name them in a classes.txt there, one to a line."
        )
    if unknown:
        raise FedflockError(
            f"The model knows {', '.join(labels)} but not {', '.join(unknown)}: rename with "
            f"--set data.label_map.{unknown[0]}=LABEL, or leave LABEL empty to drop those {things}."
        )


def _as_trained(models: Sequence["AnyModel"], given: DataSettings) -> DataSettings:
    """What was not given is as the first model's card says."""
    card, trained, needed = models[0].card, dict[str, Any](), {}
    if card.task == "masks":
        trained = {"annotations": "masks", "void": card.void}
    elif card.task == "table":
        trained = {"label_column": card.label_column, "subject_column": card.subject_column}
        tables = (model for model in models if isinstance(model, TableModel))
        needed = {"features": [column for model in tables for column in model.columns]}
    open_ = {key: value for key, value in trained.items() if key not in given.model_fields_set}
    return given.model_copy(update=open_ | needed)
