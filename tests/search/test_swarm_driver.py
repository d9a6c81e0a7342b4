"""Ask and tell, the clock, and the handover between two rules."""

from dataclasses import dataclass, field

import numpy as np
import pytest

from fedflock.errors import FedflockError
from fedflock.search.swarms import SWARMS, Relay, Swarm, method
from fedflock.search.swarms.flock import Move
from fedflock.search.swarms.rule import Rule

OPTIMUM = np.array([0.55, -0.4, 0.7, -0.65])


def sphere(points):
    return ((points - OPTIMUM) ** 2).sum(axis=1)


def batches(rule, budget, seed=0, loss=sphere):
    swarm, asked = Swarm(rule, len(OPTIMUM), budget, seed), []
    while sum(map(len, asked)) < budget:
        asked.append(swarm.ask())
        swarm.tell(loss(asked[-1]))
    return asked


@dataclass(frozen=True, kw_only=True)
class Watcher(Rule):
    """Proposes uniform points and notes the flock it is given."""

    seen: list = field(default_factory=list)

    def __post_init__(self):
        pass

    def moves(self, flock):
        self.seen.append((flock.t, flock.iterations, flock.x.copy()))
        yield Move(flock.u(*flock.x.shape), flock.everyone)


@pytest.mark.parametrize("name", SWARMS)
@pytest.mark.parametrize("offset", [0, -10], ids=["positive", "negative"])
def test_beats_random_search_on_a_shifted_sphere(name, offset):
    def best(seed):
        asked = batches(method(name), 150, seed, lambda points: sphere(points) + offset)
        return sphere(np.concatenate(asked)[:150]).min()

    uniform = np.random.default_rng(0).uniform(-1, 1, (50, 150, 4))
    chance = np.median([sphere(points).min() for points in uniform])
    assert np.median([best(seed) for seed in range(9)]) < chance


@pytest.mark.parametrize("name", SWARMS)
@pytest.mark.parametrize("budget", [1, 6, 7, 30])
def test_wild_losses_keep_points_finite_and_in_the_box(name, budget):
    rng = np.random.default_rng(0)
    swarm = Swarm(method(name), 1 + budget % 2, budget, seed=0)
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        for _ in range(25):
            points = swarm.ask()
            assert len(points)
            assert (np.abs(points) <= 1).all()
            swarm.tell(rng.choice([np.nan, np.inf, -np.inf, 0, 0, 1e300, -1], len(points)))


@pytest.mark.parametrize(
    ("name", "population", "sizes"),
    [
        ("ga", 20, [20]),
        ("ega", 20, [18]),
        ("psoga", 7, [7, 3]),
        ("dbo", 12, [2, 10]),
        ("walrus", 5, [5, 5, 5]),
        ("po", 9, [9, 3]),
    ],
)
def test_an_iteration_costs_what_the_clock_assumes(name, population, sizes):
    rule = method(name, population=population)
    assert rule.cost(population) == sum(sizes)
    asked = batches(rule, population + 2 * sum(sizes))
    assert [len(batch) for batch in asked] == [population, *sizes, *sizes]


@pytest.mark.parametrize(
    ("name", "budget", "size"),
    [("pso", 6, 3), ("pso", 30, 5), ("pso", 1000, 12), ("snake", 30, 4), ("po", 30, 9)],
)
def test_the_population_fits_the_budget(name, budget, size):
    assert len(Swarm(method(name), 2, budget, seed=0).ask()) == size


def test_the_clock_spans_the_budget_then_starts_again():
    watcher = Watcher(population=4)
    swarm = Swarm(watcher, 4, 16, seed=0)
    for _ in range(5):
        swarm.tell(sphere(swarm.ask()))
    assert [seen[:2] for seen in watcher.seen] == [(1, 3), (2, 3), (3, 3), (1, 3), (2, 3)]


def test_a_relay_hands_over_the_best_points_without_evaluating_them_again():
    first, second = Watcher(population=5), Watcher(population=4)
    asked = batches(Relay(first, second), 30)
    assert [len(batch) for batch in asked] == [5, 5, 5, 3, 4, 4, 4]
    found = np.concatenate(asked[:4])
    t, iterations, x = second.seen[0]
    assert (t, iterations) == (1, 3)
    np.testing.assert_array_equal(x, found[sphere(found).argsort()[:4]])


def test_a_relay_hands_over_each_point_once():
    second = Watcher(population=3)
    swarm = Swarm(Relay(Watcher(population=3), second), 1, 10, seed=0)
    swarm.tell([1, 1, 2], [[0.1], [0.1], [0.2]])
    swarm.tell([1, 4, 3], [[0.1], [0.4], [0.3]])
    assert second.seen[0][2].tolist() == [[0.1], [0.2], [0.3]]


def test_fed_hoer_settings_spend_132_then_89_evaluations():
    asked = batches(method("dbo-fla-hoer", population=12, second_population=10), 221)
    assert [len(batch) for batch in asked] == [12] * 11 + [9] + [10] * 8


def test_asking_twice_gives_the_same_points():
    swarm = Swarm(method("pso"), 2, 30, seed=0)
    points = swarm.ask().tolist()
    swarm.ask()[:] = 0
    assert swarm.ask().tolist() == points


def test_tell_wants_one_loss_a_point():
    with pytest.raises(FedflockError, match="each of the 5 points"):
        Swarm(method("pso"), 2, 30, seed=0).tell([1, 2])
