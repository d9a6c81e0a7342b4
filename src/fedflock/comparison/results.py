"""What a comparison found. Methods keep the order given: nothing is chosen on test data."""

import statistics
from collections.abc import Mapping, Sequence

from pydantic import Field

from fedflock.comparison.convergence import Curve, best_so_far
from fedflock.comparison.folder import Study
from fedflock.comparison.lineup import ALONE, BASELINES, NO_SEARCH, POOLED, RANDOM
from fedflock.comparison.runner import Run
from fedflock.comparison.significance import LEVEL, PairedTest, paired_tests, seeds_for_wilcoxon
from fedflock.records import Record
from fedflock.runs.metrics import Baseline
from fedflock.settings.sources import trains_by_rounds

_EQUAL_WORK = 0.1


class Outcome(Record):
    """Of one method and seed. Sites alone have a figure and no more."""

    seed: int
    figure: float
    """In the comparison's `measure`."""
    test_images: int
    companions: dict[str, float | None]
    trials: int | None = None
    images_trained: int | None = None
    convergence: Curve = Field(default_factory=list)


class MethodResult(Record):
    name: str
    description: str
    outcomes: list[Outcome]

    @property
    def figures(self) -> list[float]:
        return [outcome.figure for outcome in self.outcomes]

    @property
    def mean(self) -> float:
        return statistics.fmean(self.figures)

    @property
    def deviation(self) -> float:
        """The sample standard deviation over seeds."""
        return statistics.stdev(self.figures)

    def mean_of(self, field: str) -> float | None:
        values = [getattr(outcome, field) for outcome in self.outcomes]
        return None if None in values else statistics.fmean(values)


class Comparison(Record):
    measure: str
    """The key of `metrics.json` that is compared."""
    title: str
    protocol: str
    learner: str
    objective: str
    seeds: list[int]
    methods: dict[str, MethodResult]
    """Those asked for, then the baselines."""
    tests: list[PairedTest]
    notes: list[str]


def summarise(study: Study, runs: Mapping[str, Sequence[Run]]) -> Comparison:
    first = runs[study.methods[0]]
    metrics = first[0].metrics
    methods = {
        name: MethodResult(
            name=name,
            description=_describe(name, each[0]),
            outcomes=[_outcome(run) for run in each],
        )
        for name, each in runs.items()
    }
    differences = {
        (name, other): [
            ours - theirs
            for ours, theirs in zip(methods[name].figures, result.figures, strict=True)
        ]
        for name in study.methods
        for other, result in methods.items()
        if _is_tested(name, other, study.methods)
    }
    notes = []
    if baselines := _alone_baselines(first):
        blanks = dict.fromkeys(metrics.companions)
        outcomes = [
            Outcome(seed=seed, figure=each.alone, test_images=each.samples, companions=blanks)
            for seed, each in zip(study.seeds, baselines, strict=True)
        ]
        methods[ALONE] = MethodResult(name=ALONE, description=baselines[0].note, outcomes=outcomes)
        differences |= _over_alone(study.methods, runs, baselines)
        if not _cover_all(baselines, first):
            notes.append(
                "Only some sites trained alone, so that figure is on their test images, and is "
                f"tested against {study.methods[0]} on the same ones."
            )
    elif POOLED in runs:
        notes.append("No site was both trained and tested alone, so that baseline is missing.")
    order = {name: place for place, name in enumerate(study.methods)}
    tests = sorted(paired_tests(differences), key=lambda test: order[test.method])
    return Comparison(
        measure=metrics.measure,
        title=metrics.title,
        protocol=metrics.protocol,
        learner=metrics.learner,
        objective=metrics.search.objective,
        seeds=study.seeds,
        methods=methods,
        tests=tests,
        notes=[*_power_notes(len(study.seeds), len(tests)), *_work_notes(methods), *notes],
    )


def _outcome(run: Run) -> Outcome:
    settings, metrics = run
    return Outcome(
        seed=settings.seed,
        figure=metrics.figure,
        test_images=metrics.samples,
        companions={name: getattr(metrics, name) for name in metrics.companions},
        trials=len(metrics.search.trials),
        images_trained=metrics.cost.images_trained or None,
        convergence=best_so_far(metrics.search.trials, settings),
    )


def _describe(name: str, run: Run) -> str:
    search = run.metrics.search.method
    tuned = "with no search" if search == NO_SEARCH else f"tuned by {search} search"
    if name == POOLED:
        return f"All the data at one site, {tuned}."
    if not trains_by_rounds(run.settings.learner):
        return f"Federated {run.settings.learner}s, {tuned}."
    return f"Federated by {run.settings.server.strategy}, {tuned}."


def _is_tested(name: str, other: str, asked: Sequence[str]) -> bool:
    """The first method meets all the others, and the rest meet the baselines."""
    if name == other:
        return False
    return name == asked[0] or (other in BASELINES and other != asked[0])


def _alone_baselines(runs: Sequence[Run]) -> list[Baseline]:
    """Empty unless every seed has one. A site held out whole has nothing to train on."""
    settings = runs[0].settings
    if settings.split == "site" and settings.partition.method == "given":
        return []
    baselines = [run.metrics.baseline for run in runs if run.metrics.baseline]
    return baselines if len(baselines) == len(runs) else []


def _cover_all(baselines: Sequence[Baseline], runs: Sequence[Run]) -> bool:
    return [each.samples for each in baselines] == [run.metrics.samples for run in runs]


def _over_alone(
    asked: Sequence[str], runs: Mapping[str, Sequence[Run]], baselines: Sequence[Baseline]
) -> dict[tuple[str, str], list[float]]:
    """For the methods whose figure is known on the very images that tested the sites alone."""
    if not _cover_all(baselines, runs[asked[0]]):
        return {(asked[0], ALONE): [each.federated - each.alone for each in baselines]}
    return {
        (name, ALONE): [
            run.metrics.figure - each.alone for run, each in zip(runs[name], baselines, strict=True)
        ]
        for name in asked
    }


def _power_notes(seeds: int, comparisons: int) -> list[str]:
    if seeds >= (needed := seeds_for_wilcoxon(comparisons)):
        return []
    return [
        f"With {seeds} seeds, Wilcoxon's test cannot reach p < {LEVEL} after correction, "
        f"whatever the results: that takes {needed} or more."
    ]


def _work_notes(methods: Mapping[str, MethodResult]) -> list[str]:
    """Searches can differ in work though their budgets agree, as when they tune local epochs."""
    field = "images_trained" if methods[RANDOM].mean_of("images_trained") else "trials"
    works = {
        name: each.mean_of(field) or 0 for name, each in methods.items() if each.mean_of("trials")
    }
    return [
        f"{name} did {work / works[RANDOM]:.0%} of the work of random search."
        for name, work in works.items()
        if abs(work - works[RANDOM]) > _EQUAL_WORK * works[RANDOM]
    ]
