"""Names, options, ranges and the ranking of trials."""

import math
import subprocess
import sys
from collections import Counter

import numpy as np
import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.study import StudyDirection
from optuna.trial import TrialState, create_trial

from fedflock.errors import FedflockError
from fedflock.search import sampler
from fedflock.search.bridge import trial_loss
from fedflock.search.coordinates import decode, encode
from fedflock.search.swarms import SWARMS, Swarm, method

optuna.logging.set_verbosity(optuna.logging.ERROR)

BOX = {"x": FloatDistribution(-1, 1), "y": FloatDistribution(-1, 1)}


def new_study(name, trials, **options):
    return optuna.create_study(sampler=sampler(name, trials=trials, seed=0, **options))


@pytest.mark.parametrize(
    ("name", "keywords", "message"),
    [
        ("psogaa", {}, "did you mean psoga"),
        ("pso", {"inertai": 0.9}, "did you mean inertia"),
        ("tpe", {"multivariat": True}, "did you mean multivariate"),
        ("dbo-fla", {"shares": 0.5}, "did you mean share"),
        ("grid", {"levels": 3}, "takes no options"),
        ("pso", {"trials": 0}, "trials to a whole number of at least 1"),
        ("pso", {"seed": -1}, "seed to a whole number"),
        ("pso", {"population": 2.5}, "population to a whole number"),
        ("dbo", {"population": 3}, "at least 4"),
        ("pso", {"c1": math.nan}, "c1 to a number of at least 0"),
        ("psoga", {"mutation": 2}, "from 0 to 1"),
        ("snake-dbo", {"share": 1.5}, "from 0 to 1"),
        ("snake", {"population": 7}, "even population"),
        ("po", {"population": 10}, "a square"),
        ("fp-sfoa", {"order": 0}, "above 0"),
    ],
)
def test_bad_settings_say_what_to_do(name, keywords, message):
    with pytest.raises(FedflockError, match=message):
        sampler(name, **keywords)


def test_search_does_not_import_torch():
    check = "import sys, fedflock.search; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "False"


@pytest.mark.parametrize(
    ("distribution", "values"),
    [
        (CategoricalDistribution(["a", "b", "c"]), [0, 1, 2]),
        (IntDistribution(3, 7, step=2), [3, 5, 7]),
        (FloatDistribution(0, 0.5, step=0.25), [0, 0.25, 0.5]),
    ],
)
def test_discrete_values_get_equal_bins(distribution, values):
    counts = Counter(decode(distribution, c) for c in np.linspace(-1, 1, 300).tolist())
    assert counts == dict.fromkeys(values, 100)
    assert [decode(distribution, encode(distribution, value)) for value in values] == values


def test_log_ranges_are_even_in_the_exponent():
    rate = FloatDistribution(1e-5, 1e-1, log=True)
    assert [decode(rate, c) for c in (-1, 0, 0.5, 1)] == pytest.approx([1e-5, 1e-3, 1e-2, 1e-1])
    assert [encode(rate, value) for value in (1e-4, 5)] == pytest.approx([-0.5, 1])


@pytest.mark.parametrize(
    ("direction", "sign"), [(StudyDirection.MINIMIZE, 1), (StudyDirection.MAXIMIZE, -1)]
)
def test_finished_trials_outrank_pruned_ones_which_outrank_failures(direction, sign):
    def pruned(reports):
        values = {step: sign * value for step, value in reports.items()}
        return create_trial(state=TrialState.PRUNED, intermediate_values=values)

    best_first = [
        create_trial(value=sign * -3),
        create_trial(value=sign * 1e9),
        pruned({0: 9, 1: 8}),
        pruned({0: 0.1}),
        pruned({0: 0.2}),
        pruned({0: math.nan}),
        pruned({}),
        create_trial(state=TrialState.FAIL),
    ]
    losses = [trial_loss(trial, direction) for trial in best_first]
    assert losses == sorted(set(losses))


@pytest.mark.parametrize("name", SWARMS)
def test_a_study_tries_exactly_what_the_swarm_asks(name):
    swarm, study = Swarm(method(name), 2, 30, seed=0), new_study(name, 30)
    study.enqueue_trial(dict(zip(BOX, swarm.ask()[0].tolist(), strict=True)))
    while len(study.trials) < 30:
        points = swarm.ask()
        losses = np.abs(points - [0.6, -0.3]).sum(axis=1)
        for point, loss in zip(points, losses, strict=True):
            trial = study.ask(BOX)
            assert list(trial.params.values()) == pytest.approx(point)
            study.tell(trial, loss)
        swarm.tell(losses)


def test_an_enqueued_trial_joins_the_flock():
    study = new_study("fla-hoer", 8, population=4, diffusivity=1, noise=0)
    study.enqueue_trial({"x": 0.25, "y": -0.75})
    for number in range(5):
        study.tell(study.ask(BOX), number)
    assert study.trials[-1].params == pytest.approx({"x": 0.25, "y": -0.75})


def test_a_result_that_arrives_late_still_counts():
    study = new_study("fla-hoer", 8, population=4, diffusivity=1, noise=0)
    slow = study.ask(BOX)
    for _ in range(4):
        study.tell(study.ask(BOX), 1)
    assert study.trials[-1].params != pytest.approx(slow.params)
    study.tell(slow, 0)
    assert study.ask(BOX).params == pytest.approx(slow.params)


def test_a_repeat_moves_to_the_nearest_untried_value():
    study = new_study("fla-hoer", 12, population=3, diffusivity=1, noise=0)
    for k in (50, 0, 99):
        study.enqueue_trial({"k": k})
    study.optimize(lambda trial: abs(trial.suggest_int("k", 0, 99) - 50), n_trials=7)
    assert [trial.value for trial in study.trials[3:]] == [1, 1, 2, 2]


def test_a_branch_with_more_points_keeps_the_study_going():
    def objective(trial):
        return trial.suggest_float("x", 0, 1) if trial.suggest_int("deep", 0, 1) else 2

    study = new_study("pso", 12)
    for deep in (1, 0):
        study.enqueue_trial({"deep": deep})
    study.optimize(objective, n_trials=12)
    assert len(study.trials) == 12


def test_enqueued_trials_run_even_when_the_space_is_spent():
    study = new_study("pso", 12)
    for k in (0, 1, 1):
        study.enqueue_trial({"k": k})
    study.optimize(lambda trial: trial.suggest_int("k", 0, 1), n_trials=12)
    assert [trial.value for trial in study.trials] == [0, 1, 1]


def test_the_grid_fits_its_levels_to_the_budget():
    study = new_study("grid", 9)
    for _ in range(9):
        study.tell(study.ask(BOX), 0)
    points = {(trial.params["x"], trial.params["y"]) for trial in study.trials}
    assert points == {(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)}
