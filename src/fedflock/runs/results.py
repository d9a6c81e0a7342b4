"""Collect test results fold by fold, as sums."""

import math
from collections import defaultdict
from collections.abc import Sequence

from fedflock.arrays import Arrays
from fedflock.data.splits import Cells
from fedflock.federation.seam import Federation, add_up
from fedflock.learners.learner import Alone, Fitted
from fedflock.metrics.tally import accuracy
from fedflock.runs.metrics import Baseline, SearchResult, SiteResult, TrialResult
from fedflock.search.tuner import DEFAULT_METHOD
from fedflock.settings import Settings


class TestResults:
    def __init__(self, federation: Federation) -> None:
        self._federation = federation
        self.folds: list[Arrays] = []
        self._by_site: dict[int, list[Arrays]] = defaultdict(list)
        self._alone_by_site: dict[int, list[Arrays]] = defaultdict(list)
        self._pairs: list[tuple[Arrays, Arrays]] = []
        self._note = ""

    def add(self, fitted: Fitted, test: Cells, alone: Alone | None) -> None:
        request = fitted.score(test)
        self.folds.append(total := self._federation.total(request))
        if self._federation.inspected:
            for site, scores in enumerate(self._federation.each(request)):
                self._by_site[site].append(_counts(scores))
        if alone is None:
            return
        for site, scores in alone.by_site.items():
            self._alone_by_site[site].append(_counts(scores))
        same_sites = add_up(self._by_site[site][-1] for site in alone.by_site) or total
        self._pairs.append((same_sites, alone.total))
        self._note = alone.note

    def sites(self) -> list[SiteResult]:
        results = []
        for site, folds in self._by_site.items():
            federated, alone = add_up(folds), add_up(self._alone_by_site[site])
            if samples := _samples(federated):
                covered = alone and _samples(alone) == samples
                results.append(
                    SiteResult(
                        name=self._federation.names[site],
                        samples=samples,
                        federated=accuracy(federated),
                        alone=accuracy(alone) if covered else None,
                    )
                )
        return results

    def baseline(self) -> Baseline | None:
        if not self._pairs:
            return None
        federated, alone = (add_up(map(_counts, side)) for side in zip(*self._pairs, strict=True))
        return Baseline(
            samples=_samples(alone),
            federated=accuracy(federated),
            alone=accuracy(alone),
            note=self._note,
        )


def search_result(settings: Settings, fitted: Fitted) -> SearchResult:
    search, is_head = settings.search, settings.learner == "head"
    method = search.method if fitted.trials else "none"
    if method == "auto":
        method = "hill climb" if is_head and search.trials == "auto" else DEFAULT_METHOD
    objective = {"loss": "calibrated log loss", "error": "error rate"}[search.objective]
    objective += " and size" if search.size_weight else ""
    return SearchResult(
        method=method,
        objective="unexplained variance" if is_head else objective,
        chosen=fitted.chosen,
        trials=[
            TrialResult(point=trial.point, losses=_finite(list(trial.losses.items())))
            for trial in fitted.trials
        ],
        validation_accuracy=accuracy(fitted.validation),
    )


def _finite(losses: Sequence[tuple[int, float]]) -> dict[int, float | None]:
    return {steps: loss if math.isfinite(loss) else None for steps, loss in losses}


def _counts(scores: Arrays) -> Arrays:
    return {"confusion": scores["confusion"]}


def _samples(scores: Arrays) -> int:
    return round(float(scores["confusion"].sum()))
