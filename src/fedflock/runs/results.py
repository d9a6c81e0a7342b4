"""Collect test results fold by fold, as sums."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from fedflock.arrays import Arrays
from fedflock.data.splits import Cells
from fedflock.federation.seam import Federation, Request, add_up
from fedflock.learners.learner import Alone, Fitted
from fedflock.runs.metrics import Baseline, SearchResult, SiteResult, TrialResult
from fedflock.runs.scoring import FoldTally, Scoring
from fedflock.search.tuner import DEFAULT_METHOD
from fedflock.settings import Settings


class TestResults:
    """`sites_add_up` says that the sites' replies give the total, which spares asking twice.

    They do not where a person is divided between sites, or where a carrier tends to its totals.
    """

    def __init__(self, federation: Federation, scoring: Scoring, *, sites_add_up: bool) -> None:
        self._federation, self._scoring, self._sites_add_up = federation, scoring, sites_add_up
        self.folds: list[FoldTally] = []
        self._by_site: dict[int, list[Arrays]] = defaultdict(list)
        self._alone_by_site: dict[int, list[Arrays]] = defaultdict(list)
        self._pairs: list[tuple[Arrays, Arrays]] = []
        self._note = ""

    def add(self, fitted: Fitted, test: Cells, alone: Alone | None) -> None:
        request, essentials = fitted.score(test), self._scoring.essentials
        total = {} if self._sites_add_up else self._federation.total(request)
        if self._federation.inspected:
            replies = add_up(self._noted(request))
            total = total or replies
        self.folds.append(FoldTally(total, fitted.threshold))
        if alone is None:
            return
        for site, scores in alone.by_site.items():
            self._alone_by_site[site].append(essentials(scores))
        same_sites = add_up(self._by_site[site][-1] for site in alone.by_site) or total
        self._pairs.append((essentials(same_sites), essentials(alone.total)))
        self._note = alone.note

    def sites(self) -> list[SiteResult]:
        scoring, results = self._scoring, []
        for site, folds in self._by_site.items():
            federated, alone = add_up(folds), add_up(self._alone_by_site[site])
            if federated[scoring.truth].any():
                samples = scoring.samples(federated)
                covered = alone and scoring.samples(alone) == samples
                results.append(
                    SiteResult(
                        name=self._federation.names[site],
                        samples=samples,
                        federated=scoring.figure(federated),
                        alone=scoring.figure(alone) if covered else None,
                    )
                )
        return results

    def baseline(self) -> Baseline | None:
        if not self._pairs:
            return None
        federated, alone = map(add_up, zip(*self._pairs, strict=True))
        return Baseline(
            samples=self._scoring.samples(alone),
            federated=self._scoring.figure(federated),
            alone=self._scoring.figure(alone),
            note=self._note,
        )

    def _noted(self, request: Request) -> Iterator[Arrays]:
        for site, scores in enumerate(self._federation.each(request)):
            self._by_site[site].append(self._scoring.essentials(scores))
            yield scores


def search_result(settings: Settings, scoring: Scoring, fitted: Fitted) -> SearchResult:
    search, is_head = settings.search, settings.learner == "head"
    method = search.method if fitted.trials else "none"
    if method == "auto":
        method = "hill climb" if is_head and search.trials == "auto" else DEFAULT_METHOD
    objective = scoring.objectives[search.objective]
    objective += " and size" if search.size_weight else ""
    return SearchResult(
        method=method,
        objective="unexplained variance" if is_head else objective,
        chosen=fitted.chosen,
        trials=[
            TrialResult(point=trial.point, losses=_finite(list(trial.losses.items())))
            for trial in fitted.trials
        ],
        validation_accuracy=scoring.figure(fitted.validation),
    )


def _finite(losses: Sequence[tuple[int, float]]) -> dict[int, float | None]:
    return {steps: loss if math.isfinite(loss) else None for steps, loss in losses}
