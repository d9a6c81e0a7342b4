from fedflock.comparison.convergence import best_so_far, mean_curve
from fedflock.runs.metrics import TrialResult
from fedflock.settings import resolve


def network(**values):
    return resolve(None, {"learner": "network", "sites": 4, "network.local_epochs": 1} | values)


def trials(*losses):
    return [TrialResult(point={}, losses=each) for each in losses]


def test_survivors_continue_best_first_and_no_round_counts_twice():
    search = trials({1: 0.9, 3: 0.4, 9: 0.1}, {1: 1.5}, {1: 0.8, 3: 0.5})
    curve = [(1, 0.9), (2, 0.9), (3, 0.8), (5, 0.5), (7, 0.4), (13, 0.1)]
    assert best_so_far(search, network()) == curve


def test_a_failed_trial_costs_work():
    assert best_so_far(trials({2: None}, {2: 0.5}, {2: None}), network()) == [(4, 0.5), (6, 0.5)]


def test_work_is_passes_over_all_the_training_data():
    search = [TrialResult(point={"network.local_epochs": 3}, losses={2: 0.5})]
    assert best_so_far(search, network()) == [(6, 0.5)]
    assert best_so_far(search, network(server={"fraction": 0.5})) == [(3, 0.5)]
    assert best_so_far(search, network(search={"scope": "site"})) == [(1.5, 0.5)]


def test_the_mean_begins_once_every_seed_has_a_loss():
    assert mean_curve([[(1, 8), (2, 4), (5, 2)], [(2, 6), (3, 2)]]) == [(2, 5), (3, 3), (5, 2)]
    assert mean_curve([[(1, 8)], []]) == []
