import tomllib
from dataclasses import replace

import pytest

from fedflock.data.overview import Overview
from fedflock.errors import FedflockError
from fedflock.search.spaces import count_points
from fedflock.settings import resolve, to_toml
from fedflock.settings.defaults import decide
from fedflock.settings.sources import recipe_names

FACES = Overview("", ["a", "b"], 600, 0, 20, 0, False, False, 256, False)


def test_options_override_assignments_which_override_the_recipe():
    settings = resolve("fed-hoer", ["seed=1", "network.rounds=2"], {"seed": 3, "sites": None})
    assert (settings.seed, settings.network.rounds, settings.image.size) == (3, 2, 224)


def test_a_setting_given_outright_is_not_searched():
    assert list(resolve("exam-pose", ["network.local_epochs=1"]).search.space) == [
        "network.learning_rate"
    ]
    default = decide(resolve(None, ["network.augment=1"]), FACES)
    assert list(default.search.space) == ["network.learning_rate"]


def test_another_method_drops_the_recipes_options():
    assert resolve("exam-pose", ["search.method=tpe"]).search.options == {}
    assert resolve("exam-pose", ["search.method=PSOGA"]).search.options["inertia"] == 0.9


def test_a_space_may_cover_site_and_server_settings(tmp_path):
    (recipe := tmp_path / "own.toml").write_text(
        '[search.space]\nnetwork.local_epochs = [1, 2]\nserver.strategy = ["fedavg", "fedyogi"]'
    )
    settings = decide(resolve(recipe), FACES)
    assert (settings.learner, count_points(settings.search.space)) == ("network", 4)


@pytest.mark.parametrize("recipe", [None, *recipe_names()])
def test_resolved_settings_repeat_themselves(recipe, tmp_path):
    decided = decide(resolve(recipe), FACES)
    (path := tmp_path / "settings.toml").write_text(to_toml(decided))
    assert tomllib.loads(to_toml(decide(resolve(path), FACES))) == tomllib.loads(path.read_text())


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({}, ("head", "subject", 5, 3, "person")),
        ({"people": 0}, ("head", "sample", 5, 3, "stratified")),
        ({"people": 4, "sites": 2}, ("head", "subject", 4, 2, "given")),
        ({"has_test": True}, ("head", "subject", 1, 3, "person")),
        ({"samples": 30_000, "short_side": 48}, ("network", "subject", 1, 3, "person")),
    ],
)
def test_defaults_follow_the_data(facts, expected):
    chosen = decide(resolve(), replace(FACES, **facts))
    assert (chosen.learner, chosen.split, chosen.folds, chosen.sites, chosen.partition.method) == (
        expected
    )


@pytest.mark.parametrize(("sets", "sites"), [(0, 3), (3, 9)])
def test_fed_hoer_has_three_sites_for_each_set(sets, sites):
    assert decide(resolve("fed-hoer"), replace(FACES, sites=sets)).sites == sites


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("network.round=3", "did you mean network.rounds"),
        ("rounds=3", "did you mean network.rounds"),
        ("network=3", "group of settings"),
        ("network.rounds", "KEY=VALUE"),
        ("network.rounds=0", "network.rounds cannot be 0"),
        ("network.learning_rate=nan", "cannot be nan"),
        ("search.method=psog", "did you mean psoga"),
        ("server.strategy=fedavgg", "did you mean fedavg"),
        ("search.space.seed=[1]", "no tunable setting"),
        ("search.space.network.dropout={low=0.5,high=0.1}", "low at most high"),
        ("search.space.network.dropout={low=0.5,high=2.0}", "network.dropout cannot be 2"),
        ("format=2", "newer fedflock"),
    ],
)
def test_mistakes_are_explained(assignment, message):
    with pytest.raises(FedflockError, match=message):
        resolve(None, [assignment])


@pytest.mark.parametrize(("budget", "width"), [("none", 48), (100, 48), (99, 32)])
def test_a_short_budget_narrows_the_network(budget, width):
    many = replace(FACES, samples=20_000, short_side=48)
    assert decide(resolve(None, [f"budget={budget}"]), many).network.width == width
