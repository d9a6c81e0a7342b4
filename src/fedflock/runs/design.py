"""The protocol: which cells tune and train each model, and which test it."""

from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from fedflock.arrays import Integers
from fedflock.data.catalogue import SCENE_TASKS
from fedflock.data.overview import Overview
from fedflock.data.splits import TEST, VALIDATION, Cells, SplitPlan, Unit
from fedflock.errors import FedflockError
from fedflock.records import unless_auto
from fedflock.settings import Settings
from fedflock.settings.sources import trains_by_rounds

_INNER_FOLDS = 5


class Fold(NamedTuple):
    development: Cells
    test: Cells


@dataclass(frozen=True)
class Design:
    folds: list[Fold]
    final: Cells
    """What the exported model is made from. With one fold, that is the tested model itself."""

    @property
    def fits(self) -> int:
        return len({self.final, *(fold.development for fold in self.folds)})


def plan_split(settings: Settings, data: Overview) -> SplitPlan:
    by, folds = cast(Unit, settings.split), unless_auto(settings.folds, 1)
    if folds > 1:
        return SplitPlan(by=by, folds=folds, seed=settings.seed)
    # Heads and forests cross-validate cheaply; training by rounds needs one validation cell.
    cross_validates = not trains_by_rounds(settings.learner)
    carves_validation = not (cross_validates or data.has_validation)
    return SplitPlan(
        by=by,
        folds=_INNER_FOLDS if cross_validates else 1,
        validation_share=settings.data.validation_share if carves_validation else 0,
        test_share=0 if data.has_test else settings.data.test_share,
        seed=settings.seed,
    )


def possible_cells(plan: SplitPlan) -> Cells:
    return TEST, VALIDATION, *range(plan.folds)


def make_design(settings: Settings, filled: Cells) -> Design:
    """`filled` are the cells that hold any sample."""
    development = tuple(cell for cell in filled if cell != TEST)
    if settings.folds == 1:
        folds = [Fold(development, (TEST,))] if TEST in filled else []
    else:
        others = {test: tuple(c for c in development if c != test) for test in development}
        folds = [Fold(rest, (test,)) for test, rest in others.items() if test != VALIDATION]
    if not folds or len(folds[0].development) < 2:
        if settings.split == "sample":
            raise FedflockError("Too few distinct samples are left to train on: add more.")
        raise FedflockError(
            "Too few people are left to train and tune on once those in the test part are kept "
            "out: add people, or use --split sample to test on the same ones."
        )
    return Design(folds, development)


def absent_labels(data: Overview, design: Design, counts: dict[int, Integers]) -> list[str]:
    """Name the labels that nothing trains, or nothing tests. `counts` are by cell and label."""
    tested = [cell for fold in design.folds for cell in fold.test]
    notes = []
    for part, cells in {"training": design.final, "test": tested}.items():
        total = np.sum([counts[cell] for cell in cells], axis=0)
        if absent := [label for label, n in zip(data.labels, total, strict=True) if n < 0.5]:
            notes.append(f"No {part} {data.noun} has the label {' or '.join(absent[:10])}.")
    return notes


def describe(settings: Settings, data: Overview, design: Design, *, start_saw_test: bool) -> str:
    """What the headline figure was measured on, claiming no more than is known."""
    if settings.split == "sample":
        unseen = f"unseen {data.noun}s {_what_may_recur(data)}"
    elif settings.split == "site":
        unseen = "unseen sites"
    elif data.shared_ids:
        unseen = "unseen people"
    else:
        unseen = "people held out at each site (sites share no ids)"
    if start_saw_test:
        unseen = f"held-out {'sites' if settings.split == 'site' else 'images'}"
        unseen += ", which the run given to --init may have seen"
    if len(design.folds) > 1:
        return f"{unseen}, {len(design.folds)} nested folds"
    return f"{unseen}, {'the given test set' if data.has_test else 'one test split'}"


def _what_may_recur(data: Overview) -> str:
    if data.people:
        return "of the same people"
    # Scenes are alike by camera, as faces are by person.
    return "(cameras not held out)" if data.task in SCENE_TASKS else "(no subject ids)"
