"""Choose a crop, search layers and penalties, then blend the layers' heads."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from fedflock.arrays import Arrays, Floats
from fedflock.checkpoints import Checkpoint
from fedflock.data.splits import Cells
from fedflock.features.backbones import Tap
from fedflock.features.preprocessing import Preprocessing
from fedflock.federation.seam import Request
from fedflock.learners.crops import CropCandidates
from fedflock.learners.head import blend
from fedflock.learners.head.export import export_heads
from fedflock.learners.head.model import Heads
from fedflock.learners.head.plan import plan_taps
from fedflock.learners.head.requests import (
    ScoreHeads,
    ScoreOwnHeads,
    SumScores,
    SumSlopes,
    pack_heads,
)
from fedflock.learners.head.solver import Solver
from fedflock.learners.learner import Alone, Fitted, Job
from fedflock.learners.mirroring import mirrored_labels
from fedflock.metrics.tally import calibrate
from fedflock.records import unless_auto
from fedflock.search import sampler
from fedflock.search.halving import Rung
from fedflock.search.spaces import Point, Space, holds
from fedflock.search.tuner import DEFAULT_METHOD, Trial, best_trial, climb, tune

_CROP_MARGIN = 0.01
"""A wider crop must be this much better: it leaves the model more background to lean on."""


class HeadLearner:
    def __init__(self, job: Job) -> None:
        self._job = job
        size = unless_auto(job.settings.image.size, 0)
        self._crops = CropCandidates(job, size, grey=False)
        self._mirror = mirrored_labels(job.overview.labels, job.settings.head.mirror)
        self._taps = plan_taps(job, size, views=1 if self._mirror is None else 2)
        self._solver = cache(partial(Solver, job.federation))
        self._alone: dict[Cells, Callable[..., Request]] = {}

    def fit(self, cells: Cells) -> Fitted:
        preprocessing = self._choose_crop(cells)
        trials = self._search(preprocessing, cells)
        penalty = self._usual_penalty
        if trials:
            penalty = float(best_trial(trials).point.get("head.penalty", penalty))

        federation = self._job.federation
        solvers = {tap: self._solver(preprocessing, tap, self._mirror) for tap in self._taps}
        held_out = {tap: solvers[tap].held_out_heads(cells, penalty) for tap in solvers}

        def ask(kind: Callable[..., Request], taps: tuple[Tap, ...], **more: Floats) -> Arrays:
            heads = pack_heads({cell: [held_out[tap][cell] for tap in taps] for cell in cells})
            return federation.total(kind(**fields, taps=taps, cells=cells, arrays=heads | more))

        fields: dict[str, Any] = {"preprocessing": preprocessing, "mirror": self._mirror}
        scores = ask(SumScores, self._taps)
        weights = blend.head_weights(scores)
        mixing = blend.discriminant(scores, weights, balance=self._job.settings.head.balance)
        taps = tuple(tap for tap, weight in zip(self._taps, weights, strict=True) if weight)
        weights = weights[weights > 0]
        mixing, validation = self._refine(partial(ask, taps=taps, weights=weights), mixing)

        heads = [solvers[tap].head(cells, penalty) for tap in taps]
        model = Heads(preprocessing, self._mirror, taps, heads, weights, mixing)
        blending = {"weights": weights, "discriminant": mixing}
        self._alone[cells] = partial(
            ScoreOwnHeads, **fields, taps=taps, training=cells, penalty=penalty, arrays=blending
        )

        def score(test: Cells) -> Request:
            arrays = pack_heads(dict.fromkeys(test, heads)) | blending
            return ScoreHeads(**fields, taps=taps, cells=test, arrays=arrays)

        inherited = {"head.backbones": self._job.settings.head.backbones}
        shares = zip(taps, weights / weights.sum(), strict=True)
        return Fitted(
            preprocessing=preprocessing,
            summary="Linear heads on " + "; ".join(f"{tap} ({share:.0%})" for tap, share in shares),
            chosen={"image.crop": preprocessing.crop, "head.penalty": penalty},
            score=score,
            probabilities=model.probabilities,
            export=partial(export_heads, preprocessing, *model.unfolded()),
            checkpoint=Checkpoint({"penalty": penalty, "settings": inherited}, {}),
            validation=validation,
            trials=trials,
        )

    def alone(self, cells: Cells, test: Cells) -> Alone | None:
        if self._job.settings.split == "site":  # A held-out site has nothing to learn from.
            return None
        federation, request = self._job.federation, self._alone[cells](cells=test)
        note = "Each site solved its own heads, with the federation's crop, penalty and blend."
        return Alone.asked(federation, request, note)

    @property
    def _usual_penalty(self) -> float:
        """More samples need less; a new person needs more than a new image of a known one."""
        settings, start = self._job.settings, self._job.start
        usual = min(1500 / self._job.overview.samples, 3) / (3 if settings.split == "sample" else 1)
        usual = float(f"{10 ** (round(2 * math.log10(usual)) / 2):.0e}")
        return unless_auto(settings.head.penalty, start.facts["penalty"] if start else usual)

    def _refine(self, ask: Callable[..., Arrays], mixing: Floats) -> tuple[Floats, Arrays]:
        """Calibrate the discriminant, and keep a Newton step from there if that does better."""
        validation = ask(ScoreHeads, discriminant=mixing)
        temperature, loss = calibrate(validation)
        mixing = mixing / temperature
        # The step would also undo a balance between the labels.
        if mixing.shape[1] > blend.MOST_LABELS_REFINED or self._job.settings.head.balance:
            return mixing, validation
        stepped = blend.newton_step(ask(SumSlopes, discriminant=mixing), mixing)
        scores = ask(ScoreHeads, discriminant=stepped)
        temperature, stepped_loss = calibrate(scores)
        return (stepped / temperature, scores) if stepped_loss < loss else (mixing, validation)

    def _choose_crop(self, cells: Cells) -> Preprocessing:
        """By one layer of the first backbone, so that the others run on one crop only."""
        candidates = self._crops(cells)
        if len(candidates) == 1:
            return candidates[0]
        layers = [tap for tap in self._taps if tap.source == self._taps[0].source]
        tap = layers[len(layers) // 2]
        losses = [
            self._solver(crop, tap, None).loss(cells, self._usual_penalty) + _CROP_MARGIN * place
            for place, crop in enumerate(candidates)
        ]
        return candidates[int(np.argmin(losses))]

    def _search(self, preprocessing: Preprocessing, cells: Cells) -> list[Trial]:
        """Find the best layer's penalty, which all layers then share."""
        search, seed = self._job.settings.search, self._job.settings.seed
        if search.method == "none":
            return []
        taps = {str(tap): tap for tap in self._taps}
        usual = self._usual_penalty

        def objective(point: Point, steps: int) -> float:
            solver = self._solver(preprocessing, taps[str(point["layer"])], self._mirror)
            return solver.loss(cells, float(point.get("head.penalty", usual)))

        space: Space = {"layer": list(taps), **unless_auto(search.space, {})}
        first: list[Point] = [{"layer": name} for name in taps]
        penalties = space.get("head.penalty")
        if penalties is not None and holds(penalties, usual):
            first = [point | {"head.penalty": usual} for point in first]
            if search.method == search.trials == "auto" and isinstance(penalties, list):
                return climb(objective, first, "head.penalty", sorted(penalties))
        count = unless_auto(search.trials, 3 * len(taps))
        return tune(
            objective,
            space,
            sampler(unless_auto(search.method, DEFAULT_METHOD), count, seed, **search.options),
            [Rung(count, 1)],
            first=first if count > 2 * len(first) else (),
            should_stop=lambda: self._job.deadline.left() < 0,
        )
