import numpy as np
import pytest

from fedflock.federation.local import LocalFederation
from fedflock.federation.rounds import run_round, sample_sites
from fedflock.federation.seam import Request
from fedflock.federation.strategies import STRATEGIES, ServerSettings, trust


class Towards(Request):
    """A site is (its optimum, its samples), and goes half way there. Its loss is the rest."""

    pull: float
    focus: float = 0
    usual_loss: float = 0

    def answer(self, site):
        optimum, samples = site
        update = (optimum - self.arrays["weights"]) / 2
        loss = abs(float(update[0]))
        weight = samples * trust(loss, self.usual_loss, self.focus)
        counts = {"samples": samples, "weight": weight, "loss": loss * samples}
        return {"update": weight * update, **{k: np.array(v) for k, v in counts.items()}}


def train(sites, rounds, *, asked=None, workers=2, **settings):
    state, server = {"weights": np.zeros(1, np.float32)}, ServerSettings(**settings)
    with LocalFederation(dict(enumerate(sites)), workers) as federation:
        for _ in range(rounds):
            request = Towards(**server.asks_of_sites(state), arrays={"weights": state["weights"]})
            state, _ = run_round(federation, state, request, server, asked)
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
    found = train([(0.8, 1), (0.0, 3)], 300, strategy=strategy, focus=0)
    assert found == pytest.approx(0.2, abs=1e-3)


def test_caviar_at_its_neutral_setting_is_fedavg_bit_for_bit():
    sites = [(optimum, 1 + n) for n, optimum in enumerate(np.random.default_rng(0).normal(size=9))]
    neutral = train(sites, 7, strategy="caviar", memory=0, focus=0)
    assert neutral == train(sites, 7, strategy="fedavg") != train(sites, 7, strategy="caviar")


def test_caviar_weighs_two_rounds_of_site_models_by_samples_and_loss():
    optima, samples, focus, memory = np.array([2.0, -1.0]), np.array([1, 3]), 0.7, 0.5
    weights, last = 0.0, None
    for _ in range(4):
        models, losses = (weights + optima) / 2, abs(optima - weights) / 2
        # No usual loss is known in round one, so each site is taken to have the mean.
        losses = losses if last else np.average(losses, weights=samples)
        now = (models, samples * np.exp(-focus * losses))
        lags = [now, (last[0], memory * last[1])] if last else [now]
        weights, last = sum(m @ b for m, b in lags) / sum(b.sum() for _, b in lags), now
    sites = list(zip(optima, samples, strict=True))
    found = train(sites, 4, strategy="caviar", focus=focus, memory=memory)
    assert found == pytest.approx(weights, rel=1e-5)


def test_workers_change_no_bit():
    sites = [(optimum, 1) for optimum in np.random.default_rng(0).normal(size=50)]
    assert train(sites, 5, workers=1) == train(sites, 5, workers=7)


def test_sampling_is_seeded_and_never_empty():
    assert sample_sites(range(100), 0.1, (0, 1)) == sample_sites(range(100), 0.1, (0, 1))
    assert sample_sites(range(100), 0.1, (0, 1)) != sample_sites(range(100), 0.1, (0, 2))
    assert len(set(sample_sites(range(100), 0.1, (0, 1)))) == 10
    assert len(sample_sites(range(3), 0.01, (0, 1))) == 1
