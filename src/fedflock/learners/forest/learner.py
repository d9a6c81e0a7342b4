"""Search the window and the leaves' size by cross-validating small forests, then grow the best."""

from functools import cache, partial

import numpy as np
from scipy.special import softmax

from fedflock.arrays import Arrays, Floats
from fedflock.checkpoints import Checkpoint
from fedflock.data.splits import Cells
from fedflock.errors import FedflockError
from fedflock.features.columns import Columns
from fedflock.features.vectors import Vectoriser
from fedflock.features.windows import Windowing
from fedflock.learners.forest import quantiles
from fedflock.learners.forest.export import export_trees
from fedflock.learners.forest.growing import Growth, grow
from fedflock.learners.forest.own import GrowOwnTrees, ScoreOwnTrees, unpadded
from fedflock.learners.forest.requests import ScoreTrees
from fedflock.learners.forest.trees import Trees, pool
from fedflock.learners.learner import Alone, Fitted, Job
from fedflock.metrics.tally import accuracy, calibrate
from fedflock.records import unless_auto
from fedflock.search import sampler
from fedflock.search.halving import USUAL_TRIALS, Rung
from fedflock.search.spaces import Point, count_points
from fedflock.search.tuner import DEFAULT_METHOD, Trial, best_trial, tune
from fedflock.settings import with_values
from fedflock.threads import side_by_side

_TREES_TO_VALIDATE = 24
_MOST_SITES_ALONE = 32


class ForestLearner:
    def __init__(self, job: Job) -> None:
        self._job = job
        # Nested folds ask for most forests twice, and for each cell's quantiles many times.
        self._forest = cache(self._grow)
        self._distribution = cache(partial(quantiles.measure, job.federation.total))
        self._alone: dict[Cells, partial[ScoreOwnTrees]] = {}

    def fit(self, cells: Cells) -> Fitted:
        trials = self._search(cells)
        chosen = best_trial(trials).point if trials else {}
        vectoriser, growth = self._variant(chosen)
        validation = self._validate(chosen, cells)
        temperature = calibrate(validation)[0]
        trees = self._forest(vectoriser, cells, growth)
        self._alone[cells] = partial(
            ScoreOwnTrees,
            vectoriser=vectoriser,
            growth=growth,
            training=cells,
            temperature=temperature,
        )

        def score(test: Cells) -> ScoreTrees:
            return _scoring(vectoriser, dict.fromkeys(test, trees), temperature)

        def probabilities(vector: Floats) -> Floats:
            return np.asarray(softmax(trees.logits(vector[None], temperature)[0]))

        source = "the sites' own" if self._job.settings.forest.pooled else "grown from histograms"
        return Fitted(
            preprocessing=vectoriser,
            summary=f"A forest of {len(trees.roots)} trees, {source}, on {vectoriser}",
            chosen=chosen,
            score=score,
            probabilities=probabilities,
            export=partial(export_trees, trees, vectoriser.width, temperature),
            checkpoint=Checkpoint({"settings": {}}, {}),
            validation=validation,
            trials=trials,
        )

    def alone(self, cells: Cells, test: Cells) -> Alone | None:
        federation, request = self._job.federation, self._alone[cells](cells=test)
        if self._job.settings.split == "site" or len(federation.names) > _MOST_SITES_ALONE:
            return None
        note = "Each site grew its own forest, with the federation's settings."
        return Alone.asked(federation, request, note)

    def _search(self, cells: Cells) -> list[Trial]:
        search, seed = self._job.settings.search, self._job.settings.seed
        space = unless_auto(search.space, {})
        if search.method == "none" or count_points(space) == 1:
            return []

        def objective(point: Point, steps: int) -> float:
            scores = self._validate(point, cells)
            return 1 - accuracy(scores) if search.objective == "error" else calibrate(scores)[1]

        count = unless_auto(search.trials, USUAL_TRIALS)
        return tune(
            objective,
            space,
            sampler(unless_auto(search.method, DEFAULT_METHOD), count, seed, **search.options),
            [Rung(count, 1)],
            should_stop=lambda: self._job.deadline.left() < 0,
        )

    def _variant(self, point: Point) -> tuple[Vectoriser, Growth]:
        settings, data = with_values(self._job.settings, point), self._job.overview
        forest, signal = settings.forest, settings.signal
        growth = Growth(**forest.model_dump(exclude={"pooled"}), seed=settings.seed)
        if data.task == "table":
            return Columns(names=data.channels), growth
        channels, window = tuple(signal.channels), unless_auto(signal.window, 0)
        return Windowing(channels=channels, window=window, features=signal.features), growth

    def _validate(self, point: Point, cells: Cells) -> Arrays:
        vectoriser, growth = self._variant(point)
        growth = growth.model_copy(update={"trees": min(growth.trees, _TREES_TO_VALIDATE)})
        if not self._job.settings.forest.pooled:
            for cell in cells:  # Before the threads, each of which would ask for it.
                self._distribution(vectoriser, (cell,))

        def without(held_out: int) -> Trees:
            return self._forest(vectoriser, tuple(c for c in cells if c != held_out), growth)

        forests = dict(zip(cells, side_by_side(without, cells), strict=True))
        return self._job.federation.total(_scoring(vectoriser, forests, 1.0))

    def _grow(self, vectoriser: Vectoriser, cells: Cells, growth: Growth) -> Trees:
        federation = self._job.federation
        if not self._job.settings.forest.pooled:
            edges = quantiles.edges_of([self._distribution(vectoriser, (cell,)) for cell in cells])
            return grow(federation.total, vectoriser, cells, edges, growth)
        forests, weights = [], []
        for reply in federation.each(
            GrowOwnTrees(vectoriser=vectoriser, cells=cells, growth=growth)
        ):
            if reply["samples"]:
                trees = unpadded(reply, growth)
                if trees is None or trees.features.max() >= vectoriser.width:
                    raise FedflockError("A site sent damaged trees: set forest.pooled=false.")
                forests.append(trees)
                weights.append(float(reply["samples"]))
        return pool(forests, weights)


def _scoring(vectoriser: Vectoriser, forests: dict[int, Trees], temperature: float) -> ScoreTrees:
    arrays = {name: values for cell in forests for name, values in forests[cell].pack(cell).items()}
    return ScoreTrees(
        vectoriser=vectoriser, cells=tuple(forests), temperature=temperature, arrays=arrays
    )
