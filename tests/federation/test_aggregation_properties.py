"""What must hold of a round for any sites, counts and updates."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fedflock.federation.local import LocalFederation
from fedflock.federation.remote.compression import compress, expand
from fedflock.federation.rounds import run_round
from fedflock.federation.seam import Request
from fedflock.federation.strategies import STRATEGIES, ServerSettings

WIDTH = 4
quickly = settings(max_examples=20, derandomize=True, database=None, deadline=None)
updates = arrays(np.float64, WIDTH, elements=st.integers(-1000, 1000).map(lambda n: n / 64))


@dataclass
class Site:
    samples: int
    update: np.ndarray


federations = st.lists(st.builds(Site, st.integers(1, 10_000), updates), min_size=1, max_size=7)


class Step(Request):
    def answer(self, site):
        return {
            "samples": np.array(site.samples),
            "loss": np.array(0.5 * site.samples),
            "update": site.update * site.samples,
        }


def weights_after(sites, rounds=1, workers=1, **server):
    state, server = {"weights": np.zeros(WIDTH)}, ServerSettings(**{"strategy": "fedavg"} | server)
    with LocalFederation({str(n): site for n, site in enumerate(sites)}, workers) as federation:
        for _ in range(rounds):
            state, _ = run_round(federation, state, Step(), server, None)
    return state["weights"]


@quickly
@given(federations)
def test_fedavg_is_the_mean_over_samples(sites):
    expected = np.average([s.update for s in sites], axis=0, weights=[s.samples for s in sites])
    assert weights_after(sites) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("strategy", sorted(STRATEGIES))
@quickly
@given(federations, st.data())
def test_no_strategy_cares_how_samples_are_divided_or_ordered(strategy, sites, data):
    first, *rest = sites
    part = data.draw(st.integers(0, first.samples))
    divided = [Site(part, first.update), Site(first.samples - part, first.update), *rest]
    shuffled = data.draw(st.permutations([*divided, Site(0, np.ones(WIDTH))]))
    assert np.array_equal(
        weights_after(shuffled, 3, workers=3, strategy=strategy),
        weights_after(sites, 3, strategy=strategy),
    )


@quickly
@given(federations)
def test_the_median_ignores_sample_counts(sites):
    expected = np.median([site.update for site in sites], axis=0)
    assert weights_after(sites, aggregate="median") == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("aggregate", ["median", "trimmed"])
@quickly
@given(federations.filter(lambda sites: len(sites) > 1), updates)
def test_one_wild_site_cannot_lead_a_robust_round_out_of_the_others_range(aggregate, sites, wild):
    weights = weights_after([*sites, Site(10**6, wild * 1e6)], aggregate=aggregate)
    others = np.array([site.update for site in sites])
    assert np.all((others.min(axis=0) - 1e-5 <= weights) & (weights <= others.max(axis=0) + 1e-5))


@quickly
@given(arrays(np.float32, st.integers(1, 600), elements=st.floats(-1e6, 1e6, width=32)))
def test_int8_compression_errs_by_at_most_half_a_level(update):
    restored = expand(compress({"update": update}, "int8", keep=1), len(update))["update"]
    assert np.abs(restored - update).max() <= max(np.abs(update).max() / 253, 1e-30)
