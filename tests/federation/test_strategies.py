import numpy as np
import pytest

from fedflock.federation.local import LocalFederation
from fedflock.federation.rounds import run_round, sample_sites
from fedflock.federation.seam import Request
from fedflock.federation.strategies import STRATEGIES, ServerSettings


class Towards(Request):
    """A site is (its optimum, its samples), and goes half way there."""

    def answer(self, site):
        optimum, samples = site
        update = (optimum - self.arrays["weights"]) / 2
        return {"update": samples * update, "samples": np.array(samples)}


def train(sites, rounds, *, asked=None, workers=2, **settings):
    state = {"weights": np.zeros(1, np.float32)}
    with LocalFederation(dict(enumerate(sites)), workers) as federation:
        for _ in range(rounds):
            request = Towards(arrays={"weights": state["weights"]})
            state, _ = run_round(federation, state, request, ServerSettings(**settings), asked)
    return float(state["weights"][0])


def two_steps(strategy, **settings):
    state = {"weights": np.zeros(1)}
    for update in (1.0, -0.5):
        server = ServerSettings(strategy=strategy, **settings)
        state = STRATEGIES[strategy](state, np.array([update]), server)
    return state["weights"][0]


def test_fedavg_weighs_sites_by_their_samples():
    assert train([(8.0, 1), (0.0, 3)], 1, strategy="fedavg") == 1


def test_only_sampled_sites_count():
    assert train([(8.0, 1), (0.0, 3)], 1, strategy="fedavg", asked=[0]) == 4


def test_a_round_without_samples_changes_nothing():
    assert train([(8.0, 0)], 1) == 0


def test_fedavgm_looks_ahead():
    # Velocities 1 and 0; steps 1 + 0.5 and -0.5 + 0.
    assert two_steps("fedavgm", momentum=0.5) == 1


@pytest.mark.parametrize(
    ("strategy", "first", "second"),
    [("fedadam", 0.01000099, 0.99 * 0.01000099 + 0.0025), ("fedyogi", 0.010001, 0.012501)],
)
def test_adaptive_steps(strategy, first, second):
    expected = 0.1 / (first**0.5 + 1e-3) + 0.04 / (second**0.5 + 1e-3)
    assert two_steps(strategy, learning_rate=1, momentum=0.9) == pytest.approx(expected)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_strategy_finds_the_weighted_optimum(strategy):
    assert train([(0.8, 1), (0.0, 3)], 300, strategy=strategy) == pytest.approx(0.2, abs=1e-3)


def test_workers_change_no_bit():
    sites = [(optimum, 1) for optimum in np.random.default_rng(0).normal(size=50)]
    assert train(sites, 5, workers=1) == train(sites, 5, workers=7)


def test_sampling_is_seeded_and_never_empty():
    assert sample_sites(range(100), 0.1, (0, 1)) == sample_sites(range(100), 0.1, (0, 1))
    assert sample_sites(range(100), 0.1, (0, 1)) != sample_sites(range(100), 0.1, (0, 2))
    assert len(set(sample_sites(range(100), 0.1, (0, 1)))) == 10
    assert len(sample_sites(range(3), 0.01, (0, 1))) == 1
