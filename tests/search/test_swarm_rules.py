"""One step of each update rule, with scripted draws, against the formula worked out separately."""

from math import exp, log, pi, sin, sinh, sqrt

import numpy as np
import pytest

from fedflock.search.swarms import method
from fedflock.search.swarms.flock import Flock, Move


class Draws:
    """Stands in for a generator: each call takes the next value and fills the shape with it."""

    def __init__(self, values):
        self.values = list(values)

    def random(self, shape):
        return np.broadcast_to(np.array(self.values.pop(0), dtype=float), shape)

    standard_normal = random


def column(*values):
    return np.array(values, dtype=float)[:, None]


def flock_of(x, f, draws, t=1, iterations=10):
    """A flock at the start of iteration t. A flat `x` means one dimension."""
    x = np.array(x, dtype=float).reshape(len(f), -1)
    flock = Flock(x, np.array(f, dtype=float), iterations, Draws(draws))
    flock.t = t - 1
    flock.begin_iteration()
    return flock


def first_move(name, flock, **options):
    return next(method(name, **options).moves(flock))


def settle(flock, move, losses):
    flock.settle(move, np.array(losses, dtype=float))


def check(move, points, greedy=True):
    assert move.points.ravel().tolist() == pytest.approx(np.ravel(points).tolist(), abs=1e-9)
    assert move.greedy == greedy


def test_a_greedy_move_keeps_only_strict_improvements():
    flock = flock_of([0.1, 0.2, 0.3], [1, 2, 3], [])
    settle(flock, Move(column(0.4, 0.5, 0.6), flock.everyone), [5, 2, 0])
    assert flock.x.ravel().tolist() == [0.1, 0.2, 0.6]
    assert flock.latest.ravel().tolist() == [0.4, 0.5, 0.6]
    assert flock.g == 0.1
    flock.begin_iteration()
    assert flock.g == 0.6


def test_the_best_point_outlives_a_move_that_abandons_it():
    flock = flock_of([0.1, 0.2, 0.3], [1, 2, 3], [])
    settle(flock, Move(column(0.4, 0.5, 0.6), flock.everyone, greedy=False), [7, 8, 9])
    flock.begin_iteration()
    assert flock.x.ravel().tolist() == [0.4, 0.5, 0.6]
    assert flock.trail[1].ravel().tolist() == [0.1, 0.2, 0.3]
    assert (flock.g, flock.g_f) == (0.1, 1)


def test_ga_ranks_crosses_and_mutates():
    # Draws up to 1/6 pick the worst, up to 3/6 the middle one, and the rest the best.
    parents = [[[0.1, 0.6], [0.1, 0.16], [0.17, 0]], [[0.49, 0.1], [0.51, 0.2], [0.9, 0.9]]]
    crossed, genes = column(0.5, 0.5, 0.95), [0.7, 0.2]
    mutated = [[0.5, 0.5], [0.05, 0.5], [0.5, 0.5]]
    draws = [parents, crossed, genes, mutated, 0.95, 0.1, 0.5]
    flock = flock_of([[0.1, 0.2], [0.3, 0.4], [0.5, 0.6]], [1, 2, 3], draws)
    # The third child would copy its mother, so one gene is redrawn.
    check(first_move("ga", flock), [[0.1, 0.4], [0.9, 0.2], [0.3, -0.8]], greedy=False)


def test_the_elitist_ga_spares_the_best_two():
    flock = flock_of([0.1, 0.2, 0.3, 0.4], [4, 1, 3, 2], [0.5] * 7)
    assert first_move("ega", flock).members.tolist() == [0, 2]


def test_pso_clamps_velocity_and_stops_at_the_wall():
    flock = flock_of([0.5, 0.1, -0.9, 0.95], [1, 2, 3, 4], [0.25, 0.1])
    flock.latest = column(0.5, 0.3, -0.9, 0.95)
    flock.velocity = column(0.1, -0.1, 0.4, 0.4)
    move = first_move("pso", flock, inertia=0.5, c1=1, c2=2)
    check(move, [0.5 + 0.05, 0.3 - 0.05 - 0.05 + 0.04, -0.9 + 0.4, 0.95 + 0.2 - 0.09])
    assert flock.velocity.ravel() == pytest.approx([0.05, -0.06, 0.4, 0])


@pytest.mark.parametrize(("name", "mother"), [("psoga", 4), ("psoega", 5)])
def test_pso_hybrids_replace_the_worse_half(name, mother):
    x = [[i / 10, -i / 10] for i in range(8)]
    # The mother is the last allowed parent and the father the best; each gives one gene.
    draws = [0.5, 0.5, 0.99, 0, 0.5, [0.7, 0.2], 0.5, 0.5, 0.5, 0.5]
    flock = flock_of(x, range(8, 0, -1), draws)
    moves = method(name).moves(flock)
    settle(flock, next(moves), [9] * 8)
    children = next(moves)
    check(children, [[mother / 10, -0.7]] * 4, greedy=False)
    assert children.members.tolist() == [3, 2, 1, 0]
    assert not flock.velocity[:4].any()
    assert flock.velocity[4:7].all()


def test_wqpso_leaps_from_between_the_bests():
    flock = flock_of([-0.3, 0.6, 0.3], [3, 1, 2], [0.25, 0.8, column(0.1, 0.9, 0.1)], t=4)
    flock.latest = column(0, 0.6, 0.5)
    m, reach = (1.5 * 0.6 + 0.3 - 0.5 * 0.3) / 3, 0.8 * log(1 / 0.2)
    expected = [0.375 + reach * m, 0.6 - reach * (0.6 - m), 0.525 + reach * (0.5 - m)]
    check(first_move("wqpso", flock), expected)


def test_dbo_rolls_breeds_forages_and_steals():
    draws = [0.5, 0.95, 0.5, 0.25, 2, 0.5, -1]
    flock = flock_of([0.2, -0.3, 0.1, 0.5], [2, 3, 4, 1], draws, t=5)
    flock.trail[1, 0] = 0.4
    moves = method("dbo").moves(flock)
    rolled = next(moves)
    check(rolled, [0.2 + 0.3 * 0.1 - 0.1 * 0.4])
    # The roller becomes l = -0.4, so Box(l) = [-0.6, -0.2]; Box(g) = [0.25, 0.75].
    settle(flock, Move(column(-0.4), rolled.members), [0])
    breeder = -0.4 + 0.5 * 0.3 + 0.25 * -0.1
    check(next(moves), [breeder, 0.1 + 2 * -0.15 + 0.5 * -0.65, 0.5 - 0.5 * 0.9])


@pytest.mark.parametrize(("degrees", "slope"), [(45, 1), (90, 0), (135, -1), (180, 0)])
def test_a_blocked_roller_dances(degrees, slope):
    flock = flock_of([0.2, -0.3, 0.1, 0.5], [2, 3, 4, 1], [0.95, (degrees - 0.5) / 180])
    flock.trail[1, 0] = 0.5
    check(first_move("dbo", flock), [0.2 + slope * 0.3])


@pytest.mark.parametrize(
    "roles", [(1, 1, 1, 1), (2, 2, 2, 2), (2, 2, 3, 5), (4, 4, 5, 7), (6, 6, 7, 11)]
)
def test_dbo_scales_its_roles(roles):
    size = sum(roles)
    flock = flock_of([0.5] * size, [1] * size, [0.5, 0.5, 0.2, 0, 1, 0, 0], t=5)
    points = np.concatenate([move.points for move in method("dbo").moves(flock)])
    assert points.ravel() == pytest.approx(np.repeat([0.55, 0.55, 0.75, 0.5], roles))


def test_fed_hoer_eq_5():
    draws = [0.7, 0.1, column(0.4, 0.6, 0.4), 0.75, [[[0.5]], [[0.25]]]]
    flock = flock_of([0.2, -0.4, 0.6], [2, 1, 3], draws, t=3)
    difference, noise = 0.6 - 0.2, 0.8 * 0.5
    expected = [-0.1 + 0.25 * difference, -0.4 + 0.25 * noise, 0.1 + 0.25 * difference]
    check(first_move("dbo-hoer", flock), expected)


def test_fed_hoer_eq_7():
    flock = flock_of([0.2, -0.4, 0.6], [2, 1, 3], [column(1, -2, 0)], t=6)
    check(first_move("fla-hoer", flock), [-0.1 + 0.1, -0.4 - 0.2, 0.1])


def test_fed_hoer_eq_7_starts_around_the_best():
    kept, points = method("fla-hoer").start(column(0.3, -0.8), 3, Draws([column(1, -2)]))
    assert kept == 1
    assert points.ravel() == pytest.approx([0.5, -0.1])


@pytest.mark.parametrize("donor_first", [True, False])
def test_fla_diffuses(donor_first):
    donor, taker = [0.1, 0.2, 0.3, 0.4], [-0.2, -0.4, -0.6, -0.8]
    sides = [0.9, 0.9] if donor_first else [0.1, 0.1]
    draws = [0.5, *sides, 0.9, 0.7, 0.25, column(0.5, 0.85, 0.95), 0.75, 0.25]
    order = slice(None, None, 1 if donor_first else -1)
    flock = flock_of([donor, taker][order], np.ravel([[4, 3, 1, 2], [6, 5, 7, 8]][order]), draws)
    k = exp(-2 * (2 * sqrt(sinh(0.1)) - 0.5))
    flux = -0.01 * (-0.5 - 0.25) / 0.5
    donated = [-0.4 - k * 0.25 * (flux * -0.4 - 0.1), 0.3, 0.3 + 0.5 * k, 0.4]
    check(first_move("fla", flock), [donated, [-0.4 - 0.5 * k] * 4][order])


@pytest.mark.parametrize(
    ("t", "z", "z_f", "y"), [(8, -0.4, 3, -0.4), (10, 0.2, 1, 0)], ids=["equilibrium", "steady"]
)
def test_fla_settles(t, z, z_f, y):
    flock = flock_of([0.2, 0.4, -0.2, -0.4], [1, 2, 4, 3], [0.1, 0.5, 0.9, 0.25], t=t)
    flux = -0.01 * (y + 0.3) / abs(z + 0.2)
    expected = z * (1 - 0.25 * exp(-flux / sqrt(sinh(t / 10))) * exp(-z_f / 4))
    assert first_move("fla", flock).points[2, 0] == pytest.approx(expected)


SNAKES = [0.2, 0.4, -0.6, 0.8], [1, 2, 4, 3]


def test_snakes_search_near_their_own_sex():
    flock = flock_of(*SNAKES, [0.9, 0.75], t=3)
    expected = [0.4 + 0.025 * exp(-2 / 1), 0.4 + 0.025 * exp(-2 / 2)]
    expected += [0.8 + 0.025 * exp(-3 / 4), 0.8 + 0.025 * exp(-3 / 3)]
    check(first_move("snake", flock), expected)


@pytest.mark.parametrize("t", [4, 5])
def test_snakes_feed(t):
    flock = flock_of(*SNAKES, [column(0.1, 0.1, 0.9, 0.9), 0.25], t=t)
    reach = 2 * exp(-t / 10) * 0.25
    check(
        first_move("snake", flock), [0.2, 0.2 - 0.2 * reach, 0.2 - 0.8 * reach, 0.2 + 0.6 * reach]
    )


@pytest.mark.parametrize(
    ("mode", "others"), [(0.39, [3, 3, 0, 0]), (0.41, [2, 3, 0, 1])], ids=["fight", "mate"]
)
def test_snakes_fight_or_mate(mode, others):
    (x, f), food = SNAKES, 0.5 * exp(0.6 - 1)
    expected = [
        x[i] + 2 * exp(-f[z] / f[i]) * 0.25 * (food * x[z] - x[i]) for i, z in enumerate(others)
    ]
    check(first_move("snake", flock_of(*SNAKES, [mode, 0.25, 0.9], t=6)), expected)


def test_hatchlings_replace_the_worst_of_each_sex():
    flock = flock_of(*SNAKES, [0.9, 0, 0.1, column(0.95, 0.05)], t=6)
    check(first_move("snake", flock), [0.2, 0.9, -0.9, 0.8])


def test_walruses_take_three_greedy_steps():
    draws = [column(0.1, 0.9, 0.1), 0.5, 0.9, 0.1, 0.25, 0.75]
    flock = flock_of([0.2, 0.4, -0.6], [1, 2, 3], draws, t=2)
    moves = method("walrus").moves(flock)
    feeding = next(moves)
    check(feeding, [0.2, 0.4 + 0.5 * (0.2 - 0.8), -0.6 + 0.5 * 0.8])
    settle(flock, feeding, [1, 9, 2.5])
    migrating = next(moves)
    check(migrating, [0.2 + 0.25 * -0.2, 0.4 + 0.25 * 0.6, -0.2 + 0.25 * (0.2 + 0.4)])
    settle(flock, migrating, [0, 9, 9])
    check(next(moves), [0.15 + 0.25, 0.4 + 0.25, -0.2 + 0.25])


@pytest.mark.parametrize(
    ("before", "before_f", "expected"),
    [
        (0.0, 9, 0.5 + 0.25 * 0.3),
        (0.0, 0, 0.5 + 0.6 * -0.3),
        (0.9, 9, 0.5 + 0.6 * -0.3),
        (0.9, 0, 0.9 + 0.25 * -0.7),
        (0.3, 9, 0.5 + 0.6 * -0.2),
        (0.3, 0, 0.5 + 0.6 * -0.2),
    ],
)
def test_po_campaigns_by_the_middle_value(before, before_f, expected):
    # Seat 3 follows its constituency's best, 0.5. Its first move, as party leader, is void.
    flock = flock_of([0.7, 0.5, -0.5, 0.2], [2, 1, 4, 3], [1, 0.5, 0.25, 0.8, 0.99, 0], t=2)
    flock.trail[1, 3], flock.trail_f[1, 3] = before, before_f
    assert first_move("po", flock).points[3, 0] == pytest.approx(expected)


def test_po_switches_parties_then_holds_a_parliament():
    # Both campaigns land on their target, and only seat 0 switches.
    draws = [0, 0.5, 0, 0.5, [0.1, 0.95, 0.95, 0.95], 0, 0, 0.75]
    flock = flock_of([0.1, 0.2, 0.3, 0.4], [1, 2, 3, 4], draws, t=2)
    moves = method("po").moves(flock)
    election = next(moves)
    check(election, [0.2, 0.2, 0.1, 0.1], greedy=False)
    assert flock.trail[0].ravel().tolist() == [0.4, 0.2, 0.3, 0.1]
    settle(flock, election, [5, 1, 2, 6])
    parliament = next(moves)
    check(parliament, [0.2 + 0.5 * 0.1, 0.1 - 0.5 * 0.1])
    assert parliament.members.tolist() == [2, 1]


def flowers(weather, *later_draws):
    """Flower 1 is at (0.2, 0.2), g at (0.6, -0.4), and s = 1.5 sin(pi/6 + 0.1 j)."""
    draws = [1 / 6, [0.2, 0.3], 0.5, weather, *later_draws]
    flock = flock_of([[0.6, -0.4], [0.2, 0.2], [0, 0]], [1, 2, 3], draws, t=5)
    flock.trail[1:, 1] = column(0.1, -0.3, 0.9)
    return flock


S = 0.75, 1.5 * sin(pi / 6 + 0.1)


@pytest.mark.parametrize("name", ["sfoa", "psfoa", "fp-sfoa"])
def test_flowers_share_the_sunny_step(name):
    move = first_move(name, flowers(0.4, 0.5))
    assert move.points[1] == pytest.approx([0.2 + S[0] * (0.5 * 0.6 - 0.2), 0.2 + S[1] * -0.6])
    assert not move.greedy


def test_sfoa_under_cloud():
    point = first_move("sfoa", flowers(0.6)).points[1]
    assert point == pytest.approx([0.2 + S[0] * 0.4, 0.2 + S[1] * -0.6])


@pytest.mark.parametrize(("r", "k"), [(0.5, 1.5), (0.26, 2), (0.24, -1), (0.1, -0.5)])
def test_psfoa_clips_k_around_its_pole(r, k):
    assert first_move("psfoa", flowers(0.6, r)).points[1, 0] == pytest.approx(0.1 + k * 0.5)


def test_psfoa_takes_k_as_1_on_the_pole():
    point = method("psfoa").cloudy(flock_of([0.6, 0.2], [1, 2], [0.25]), column(0.75, 0.75))
    assert point[1, 0] == pytest.approx(0.6)


@pytest.mark.parametrize(
    ("order", "weights"), [(0.5, [1 / 2, 1 / 8, 1 / 16, 5 / 128]), (1, [1, 0, 0, 0])]
)
def test_fp_sfoa_adds_a_normalised_memory(order, weights):
    memory = np.average([0.2, 0.1, -0.3, 0.9], weights=weights)
    point = first_move("fp-sfoa", flowers(0.6, 0.5), order=order).points[1, 0]
    assert point == pytest.approx(0.1 + 1.5 * 0.5 - 0.2 + memory)
