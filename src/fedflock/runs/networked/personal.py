"""A model for one site: the federation's, or an adapted one where the site's own tests favour it.

Each fold's model is adapted on the site's training samples of that fold, and tested on its
held-out ones. All of it happens at the site, and nothing of it is sent.
"""

import math
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, cast

import numpy as np

from fedflock.data.overview import Overview
from fedflock.federation.seam import Request, Trained
from fedflock.files import write_atomically
from fedflock.inference.model import MODEL_FILE
from fedflock.learners.site import Site
from fedflock.records import Record
from fedflock.settings.schema import DataSettings

if TYPE_CHECKING:
    import onnx

CHOICE_FILE = "choice.json"
ADAPTERS = {
    "ScoreHeads": "fedflock.runs.networked.personal_heads",
    "Score": "fedflock.runs.networked.personal_network",
    "ScoreTrees": "fedflock.runs.networked.personal_forest",
}
"""By the request that scores a learner's models: a module that is an `Adapter`."""


class Adapter(Protocol):
    STRENGTHS: Sequence[float]

    def adapt(
        self, score: Any, cells: tuple[int, ...], site: Site[Any], strength: float
    ) -> Request:
        """The same test, of the model after it has learnt from the site's `cells`."""

    def export(self, score: Any) -> "onnx.ModelProto": ...


class Choice(Record):
    """Accuracies on the site's held-out samples. Having guided the choice, they may flatter it."""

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
    from fedflock.runs.export import card_for, with_card

    adapter = cast(Adapter, import_module(ADAPTERS[type(final.score).__name__]))

    def adapted(model: Trained, strength: float) -> Request:
        is_adaptable = strength and len(site.rows_in(model.cells))
        return adapter.adapt(*model, site, strength) if is_adaptable else model.score

    def confusion(strength: float) -> np.typing.NDArray[np.int64]:
        return np.sum([adapted(model, strength).answer(site)["confusion"] for model in tested], 0)

    confusions = {strength: confusion(strength) for strength in (0, *adapter.STRENGTHS)}
    right = {strength: int(np.trace(counts)) for strength, counts in confusions.items()}
    samples, best = int(confusions[0].sum()), max(adapter.STRENGTHS, key=right.__getitem__)
    # The gain must pass its standard error, which is at most the root of both models' mistakes.
    is_better = right[best] - right[0] > math.sqrt(2 * samples - right[best] - right[0])
    graph = adapter.export(adapted(final, best if is_better else 0))
    fields = dict(final.score)
    preprocessing = fields.get("preprocessing") or fields["vectoriser"]
    choice = Choice(
        kept="personal" if is_better else "federated",
        samples=samples,
        federated=right[0] / max(samples, 1),
        personal=right[best] / max(samples, 1),
    )
    write_atomically(out / MODEL_FILE, with_card(graph, card_for(preprocessing, overview, data)))
    write_atomically(out / CHOICE_FILE, choice.model_dump_json(indent=1).encode())
    return choice
