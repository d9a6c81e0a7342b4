"""Choose a crop, search layers and penalties, then blend the layers' heads."""

import math
from collections.abc import Callable
from functools import cache, partial

import numpy as np
from scipy.special import softmax

from fedflock.arrays import Arrays, Floats, Pixels
from fedflock.checkpoints import Checkpoint
from fedflock.data.splits import Cells
from fedflock.features.backbones import Tap, load_backbone
from fedflock.features.preprocessing import Preprocessing
from fedflock.federation.seam import Request, add_up
from fedflock.learners.crops import CropCandidates
from fedflock.learners.head import blend, ridge
from fedflock.learners.head.export import export_heads
from fedflock.learners.head.plan import plan_taps
from fedflock.learners.head.requests import ScoreHeads, ScoreOwnHeads, SumScores, pack_heads
from fedflock.learners.head.solver import Solver
from fedflock.learners.learner import Alone, Fitted, Job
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
        self._taps = plan_taps(job, size)
        self._solver = cache(partial(Solver, job.federation))
        self._alone: dict[Cells, Callable[..., Request]] = {}

    def fit(self, cells: Cells) -> Fitted:
        preprocessing = self._choose_crop(cells)
        trials = self._search(preprocessing, cells)
        penalty = self._usual_penalty
        if trials:
            penalty = float(best_trial(trials).point.get("head.penalty", penalty))

        def held_out(tap: Tap) -> dict[int, Floats]:
            return self._solver(preprocessing, tap).held_out_heads(cells, penalty)

        def ask(kind: type[SumScores | ScoreHeads], heads: dict[int, list[Floats]]) -> Request:
            arrays = {k: v for cell in heads for k, v in pack_heads(cell, heads[cell]).items()}
            return kind(preprocessing=preprocessing, taps=taps, cells=tuple(heads), arrays=arrays)

        taps = self._taps
        heads = {cell: [held_out(tap)[cell] for tap in taps] for cell in cells}
        scores = self._job.federation.total(ask(SumScores, heads))
        weights = blend.head_weights(scores)
        mixing = blend.discriminant(scores, weights, balance=self._job.settings.head.balance)
        taps = tuple(tap for tap, weight in zip(taps, weights, strict=True) if weight)
        weights = weights[weights > 0]

        heads = {cell: _mix([held_out(t)[cell] for t in taps], weights, mixing) for cell in cells}
        validation = self._job.federation.total(ask(ScoreHeads, heads))
        mixing = mixing / calibrate(validation)[0]
        solved = [self._solver(preprocessing, tap).head(cells, penalty) for tap in taps]
        final = _mix(solved, weights, mixing)

        self._alone[cells] = partial(
            ScoreOwnHeads,
            preprocessing=preprocessing,
            taps=taps,
            training=cells,
            penalty=penalty,
            arrays={"weights": weights, "discriminant": mixing},
        )
        inherited = {"head.backbones": self._job.settings.head.backbones}
        shares = zip(taps, weights / weights.sum(), strict=True)
        return Fitted(
            preprocessing=preprocessing,
            summary="Linear heads on " + "; ".join(f"{tap} ({share:.0%})" for tap, share in shares),
            chosen={"image.crop": preprocessing.crop, "head.penalty": penalty},
            score=lambda test: ask(ScoreHeads, dict.fromkeys(test, final)),
            probabilities=partial(_probabilities, preprocessing, taps, final),
            export=partial(export_heads, preprocessing, taps, final),
            checkpoint=Checkpoint({"penalty": penalty, "settings": inherited}, {}),
            validation=validation,
            trials=trials,
        )

    def alone(self, cells: Cells, test: Cells) -> Alone:
        federation, request = self._job.federation, self._alone[cells](cells=test)
        note = "Each site solved its own heads, with the federation's crop, penalty and blend."
        if not federation.inspected:
            return Alone(federation.total(request), {}, note)
        by_site: dict[int, Arrays] = dict(enumerate(federation.each(request)))
        return Alone(add_up(by_site.values()), by_site, note)

    @property
    def _usual_penalty(self) -> float:
        """More samples need less; a new person needs more than a new image of a known one."""
        settings, start = self._job.settings, self._job.start
        usual = min(1500 / self._job.overview.samples, 3) / (3 if settings.split == "sample" else 1)
        usual = float(f"{10 ** (round(2 * math.log10(usual)) / 2):.0e}")
        return unless_auto(settings.head.penalty, start.facts["penalty"] if start else usual)

    def _choose_crop(self, cells: Cells) -> Preprocessing:
        """By one layer of the first backbone, so that the others run on one crop only."""
        candidates = self._crops(cells)
        if len(candidates) == 1:
            return candidates[0]
        layers = [tap for tap in self._taps if tap.source == self._taps[0].source]
        tap = layers[len(layers) // 2]
        losses = [
            self._solver(crop, tap).loss(cells, self._usual_penalty) + _CROP_MARGIN * place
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
            solver = self._solver(preprocessing, taps[str(point["layer"])])
            try:
                return solver.loss(cells, float(point.get("head.penalty", usual)))
            except np.linalg.LinAlgError:  # Too small a penalty for single precision.
                return math.inf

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


def _mix(heads: list[Floats], weights: Floats, mixing: Floats) -> list[Floats]:
    """Fold the blend into the heads, so that their scores simply add up to logits."""
    mixed = [weight * head @ mixing[:-1] for head, weight in zip(heads, weights, strict=True)]
    mixed[0][-1] += mixing[-1]
    return [head.astype(np.float32) for head in mixed]


def _probabilities(
    preprocessing: Preprocessing, taps: tuple[Tap, ...], heads: list[Floats], pixels: Pixels
) -> Floats:
    logits = np.zeros(heads[0].shape[1])
    for tap, head in zip(taps, heads, strict=True):
        backbone = load_backbone(tap.source.backbone, preprocessing.size)
        features = backbone(pixels, mirrored=tap.source.mirrored).astype(np.float16)
        logits += ridge.predict(head, features[backbone.layers[tap.layer]])
    return np.asarray(softmax(logits))
