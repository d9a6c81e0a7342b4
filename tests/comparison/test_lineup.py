import numpy as np
import pytest

from fedflock import FedflockError
from fedflock.comparison.lineup import parse_methods, run_names, run_settings
from fedflock.progress import Progress
from fedflock.runs.design import plan_split
from fedflock.runs.holdings import Holdings
from fedflock.settings import resolve
from fedflock.settings.defaults import decide


def test_names_are_tidied_and_baselines_need_no_naming():
    assert parse_methods(" PSOGA, pooled,tpe,psoga,random,") == ["psoga", "tpe", "random"]
    assert run_names(resolve(), ["random", "tpe"]) == ["random", "tpe", "untuned", "pooled"]
    assert run_names(resolve(None, {"sites": 1}), ["tpe"]) == ["tpe", "random", "untuned"]


def test_an_unknown_name_lists_the_nearest():
    with pytest.raises(FedflockError, match="'psogga': did you mean psoga"):
        parse_methods("tpe,psogga")


@pytest.mark.parametrize(
    "values",
    [
        {"learner": "network"},
        {"learner": "head", "split": "sample", "partition.method": "dirichlet"},
        {"learner": "network", "split": "site", "data.layout": "{label}/{site}/*"},
        {"learner": "network", "partition.divide": 2, "data.layout": "{label}/{site}/*"},
    ],
)
def test_every_run_of_a_seed_deals_each_image_to_the_same_cell(bars, values):
    holdings = Holdings(bars, asked := resolve(None, values), Progress(quiet=True))
    data = holdings.overview
    shared = decide(asked, data)

    def cells(name, seed):
        settings = decide(run_settings(shared, ["tpe"], name, seed), data)
        assert settings.sites == (1 if name == "pooled" else shared.sites)
        return holdings.as_one_site(settings, plan_split(settings, data), data.labels).cells

    for name in ("random", "untuned", "pooled"):
        assert np.array_equal(cells(name, 1), cells("tpe", 1))
    assert not np.array_equal(cells("tpe", 0), cells("tpe", 1))


def test_baselines_lose_the_server_optimiser_and_pooling_keeps_the_passes():
    shared = resolve(
        None,
        {
            "learner": "network",
            "sites": 8,
            "network.rounds": 20,
            "server": {"strategy": "fedadam", "learning_rate": 0.01, "fraction": 0.25},
            "search.scope": "site",
            "search.space": {"server.momentum": [0.1, 0.9], "network.augment": [0, 1]},
        },
    )
    pooled, untuned, unsearched = (
        run_settings(shared, ["tpe"], name, 0) for name in ("pooled", "untuned", "none")
    )
    assert (pooled.network.rounds, pooled.server.fraction) == (5, 1)
    assert (pooled.search.method, pooled.search.scope) == ("tpe", "federation")
    assert pooled.search.space == {"network.augment": [0, 1]}
    assert (untuned.search.method, untuned.server.fraction) == ("none", 0.25)
    for baseline in (pooled, untuned):
        assert (baseline.server.strategy, baseline.server.learning_rate) == ("fedavg", "auto")
    assert unsearched.server == shared.server


@pytest.mark.parametrize(
    ("own", "takers"), [("psoga", {"psoga"}), ("auto", {"pso", "psoga", "pooled"})]
)
def test_search_options_go_to_the_methods_that_they_were_written_for(own, takers):
    shared = resolve(None, {"search.method": own, "search.options.population": 4})
    methods = ["pso", "psoga"]
    runs = {name: run_settings(shared, methods, name, 0) for name in run_names(shared, methods)}
    assert {name for name, settings in runs.items() if settings.search.options} == takers
