"""A model for one site: the federation's, or an adapted one where the site's own tests favour it.

Each fold's model is adapted on the site's training samples of that fold, and tested on its
held-out ones. All of it happens at the site, and nothing of it is sent.
"""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, cast

import numpy as np

from fedflock.arrays import Arrays, Integers
from fedflock.data.overview import Overview
from fedflock.federation.remote.letters import cells_of
from fedflock.federation.seam import Request, Trained, add_up
from fedflock.files import write_atomically
from fedflock.inference.model import MODEL_FILE
from fedflock.learners.site import Site
from fedflock.metrics.jackknife import gain_between
from fedflock.records import Record
from fedflock.settings.schema import DataSettings

if TYPE_CHECKING:
    import onnx

CHOICE_FILE = "choice.json"
ADAPTERS = {
    "ScoreHeads": "heads",
    "Score": "network",
    "ScoreTrees": "forest",
    "ScoreDecoder": "decoder",
    "ScorePipeline": "pipeline",
}
"""By the request that scores a learner's models: a module that is an `Adapter`."""
_GROUPS = 16


class Adapter(Protocol):
    STRENGTHS: Sequence[float]
    """With none, `adapt` is not needed."""

    def adapt(
        self, score: Any, cells: tuple[int, ...], site: Site[Any], strength: float
    ) -> Request:
        """The same test, of the model after it has learnt from the site's `cells`."""

    def export(self, score: Any) -> "onnx.ModelProto": ...


class Choice(Record):
    """Accuracy, mAP@0.5 or mean IoU on the site's held-out samples.

    Having guided the choice, the figures may flatter it.
    """

    format: Literal[1] = 1
    kept: Literal["federated", "personal"]
    samples: int
    federated: float
    personal: float

    def summary(self) -> str:
        return (
            f"Kept the {self.kept} model: on {self.samples:,} held-out samples of this site, "
            f"the federated one scored {self.federated:.1%} and the personal {self.personal:.1%}."
        )


def folder_for(out: Path, run: str) -> Path:
    """`out` for the first model. Later runs' go in folders inside it, so that none is replaced."""
    folder = out / run[:16] if (out / MODEL_FILE).exists() else out
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def keep_model(
    out: Path,
    site: Site[Any],
    tested: Sequence[Trained],
    final: Trained,
    overview: Overview,
    data: DataSettings,
) -> Choice:
    # Imported now, as a site that keeps no model has better uses for the memory.
    from fedflock.metrics.objects import best_threshold
    from fedflock.runs.export import card_for, with_card
    from fedflock.runs.scoring import scoring_for

    module = ADAPTERS[type(final.score).__name__]
    adapter = cast(Adapter, import_module(f"{__package__}.{module}"))
    scoring = scoring_for(overview.task)

    def adapted(model: Trained, strength: float) -> Request:
        is_adaptable = strength and len(site.rows_in(model.cells))
        return adapter.adapt(*model, site, strength) if is_adaptable else model.score

    def test(strength: float) -> list[Arrays]:
        return [
            scoring.essentials(score.answer(replace(site, rows=rows)))
            for score in (adapted(model, strength) for model in tested)
            for rows in _groups(site.rows_in(cells_of(score)), _GROUPS // len(tested))
        ]

    tallies = {strength: test(strength) for strength in (0, *adapter.STRENGTHS)}
    totals = {strength: add_up(groups) for strength, groups in tallies.items()}
    best = max(adapter.STRENGTHS, key=lambda each: scoring.figure(totals[each]), default=0)
    gain = gain_between(tallies[0], tallies[best], scoring.figure)
    kept = best if gain.size > gain.error else 0
    choice = Choice(
        kept="personal" if kept else "federated",
        samples=scoring.samples(totals[0]),
        federated=scoring.figure(totals[0]),
        personal=scoring.figure(totals[best]),
    )
    threshold = best_threshold(totals[kept]) if overview.task == "objects" else 0
    fields = dict(final.score)
    seen = fields.get("preprocessing") or fields.get("vectoriser") or fields["source"].frame
    card = card_for(seen, overview, data, threshold)
    write_atomically(out / MODEL_FILE, with_card(adapter.export(adapted(final, kept)), card))
    write_atomically(out / CHOICE_FILE, choice.model_dump_json(indent=1).encode())
    return choice


def _groups(rows: Integers, count: int) -> list[Integers]:
    """Of neighbours, as a person's or a camera's samples resemble one another. Never none."""
    return np.array_split(rows, max(min(count, len(rows)), 1))
