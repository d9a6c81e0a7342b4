import math
from collections import defaultdict

import pytest

from fedflock.search import sampler
from fedflock.search.halving import Rung, plan_rungs, work
from fedflock.search.spaces import Range, consensus
from fedflock.search.tuner import best_trial, climb, tune

LINE = {"x": Range(low=0.0, high=1.0)}


def test_rungs_and_their_work():
    assert plan_rungs(9, 90) == [Rung(9, 10), Rung(2, 30), Rung(1, 90)]
    assert work(plan_rungs(9, 90)) == 9 * 10 + 2 * 20 + 60
    assert plan_rungs(9, 90, halving=False) == [Rung(9, 90)]
    assert plan_rungs(1, 90) == [Rung(1, 90)]


@pytest.mark.parametrize("trials", [1, 2, 3, 4, 10, 221])
@pytest.mark.parametrize("steps", [1, 2, 3, 10, 250])
def test_every_plan_reaches_the_end(trials, steps):
    rungs = plan_rungs(trials, steps)
    assert (rungs[0].trials, rungs[-1].steps) == (trials, steps)


def test_the_best_continue_and_nothing_is_trained_twice():
    calls = defaultdict(list)

    def objective(point, steps):
        calls[point["x"]].append(steps)
        return point["x"] + 1 / steps

    trials = tune(objective, LINE, sampler("random", 9, 0), plan_rungs(9, 90))
    assert [calls[x] for x in sorted(calls)] == [[10, 30, 90], [10, 30], *[[10]] * 7]
    assert best_trial(trials).point == {"x": min(calls)}


def test_the_next_in_line_replaces_a_late_failure():
    def objective(point, steps):
        return math.inf if point["x"] == 0 and steps == 9 else point["x"]

    trials = tune(objective, {"x": [0, 1, 2]}, sampler("grid", 3, 0), plan_rungs(3, 9))
    assert (best_trial(trials).point, best_trial(trials).steps) == ({"x": 1}, 9)


@pytest.mark.parametrize("method", ["psoga", "psoega", "dbo-fla", "tpe"])
def test_nine_points_cost_nine_trainings(method):
    calls = []
    space = {"rate": [0.001, 0.01, 0.1], "epochs": [3, 5, 7]}
    tune(
        lambda point, _: calls.append(point) or 1.0, space, sampler(method, 800, 0), [Rung(800, 1)]
    )
    assert len(calls) == len(set(map(repr, calls))) == 9


def test_a_search_cut_short_still_finishes_one_trial():
    rungs = plan_rungs(9, 90)
    trials = tune(lambda *_: 1.0, LINE, sampler("pso", 9, 0), rungs, should_stop=lambda: True)
    assert [trial.steps for trial in trials] == [90]


def test_climbing_stops_past_the_best_rung():
    trials = climb(lambda point, _: abs(point["x"] - 5), [{"x": 3}], "x", list(range(9)))
    assert [trial.point["x"] for trial in trials] == [3, 2, 4, 5, 6]


def test_the_consensus_is_weighted_on_each_ranges_scale():
    space = {
        "rate": Range(low=1e-4, high=1.0, log=True),
        "dense": Range(low=150, high=250),
        "name": ["a", "b"],
    }
    points = [{"rate": 1e-4, "dense": 150, "name": "a"}, {"rate": 1.0, "dense": 250, "name": "b"}]
    expected = {"rate": pytest.approx(0.1), "dense": 225, "name": "b"}
    assert consensus(space, points, [1, 3]) == expected
