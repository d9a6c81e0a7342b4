"""What every search method promises inside an Optuna study."""

import itertools
import math
import pickle
from statistics import median

import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from fedflock.errors import FedflockError
from fedflock.search import SAMPLERS, sampler

optuna.logging.set_verbosity(optuna.logging.ERROR)

every_sampler = pytest.mark.parametrize("name", SAMPLERS)
every_learner = pytest.mark.parametrize("name", sorted(set(SAMPLERS) - {"random", "grid"}))

RANGES = {
    "rate": FloatDistribution(1e-5, 1e-1, log=True),
    "dropout": FloatDistribution(0.3, 0.6),
    "momentum": FloatDistribution(0.5, 0.9, step=0.1),
    "width": IntDistribution(150, 250, step=10),
    "batch": IntDistribution(1, 256, log=True),
    "optimiser": CategoricalDistribution(["sgd", "adam", None]),
    "depth": IntDistribution(4, 4),
}
NINE = {
    "rate": CategoricalDistribution([0.001, 0.01, 0.1]),
    "epochs": IntDistribution(3, 7, step=2),
}


def mixed_loss(params):
    return (
        (math.log10(params["rate"]) + 4) ** 2
        + 10 * abs(params["dropout"] - 0.55)
        + abs(params["width"] - 230) / 50
        + (params["optimiser"] != "adam")
    )


def mixed(trial):
    trial.suggest_float("rate", 1e-5, 1e-1, log=True)
    trial.suggest_float("dropout", 0.3, 0.6)
    trial.suggest_float("momentum", 0.5, 0.9, step=0.1)
    trial.suggest_int("width", 150, 250, step=10)
    trial.suggest_int("batch", 1, 256, log=True)
    trial.suggest_categorical("optimiser", ["sgd", "adam", None])
    trial.suggest_int("depth", 4, 4)
    return mixed_loss(trial.params)


def bowl(trial):
    """Its optimum is far from the centre, which several swarms favour."""
    x, y = trial.suggest_float("x", -5, 5), trial.suggest_float("y", -5, 5)
    return (x - 2.7) ** 2 + (y + 1.9) ** 2


def nine(trial):
    rate = trial.suggest_categorical("rate", [0.001, 0.01, 0.1])
    return abs(rate - 0.01) + abs(trial.suggest_int("epochs", 3, 7, step=2) - 7)


def new_study(name, trials, seed=0, **keywords):
    return optuna.create_study(sampler=sampler(name, trials=trials, seed=seed), **keywords)


def run(name, objective, trials, seed=0, **keywords):
    study = new_study(name, trials, seed, **keywords)
    study.optimize(objective, n_trials=trials, catch=MemoryError)
    return study


def tried(study):
    return [trial.params for trial in study.trials]


def distinct(study):
    return {frozenset(params.items()) for params in tried(study)}


def late_loss(study):
    """The typical loss in the last third of a study of `bowl`, finished or not."""
    late = tried(study)[-len(study.trials) // 3 :]
    return median(bowl(optuna.trial.FixedTrial(params)) for params in late)


# The median of `bowl` over its box is about 23, which a sampler that learns nothing would score.
LEARNT = 13


@every_learner
def test_closes_in_on_a_shifted_optimum(name):
    study = run(name, bowl, 60)
    assert study.best_value < 1
    assert late_loss(study) < LEARNT < late_loss(run("random", bowl, 60))


@every_sampler
@pytest.mark.parametrize("trials", [6, 13, 30])
def test_small_budgets_give_valid_and_varied_values(name, trials):
    study = run(name, mixed, trials)
    assert len(study.trials) == trials
    assert len(distinct(study)) >= 0.6 * trials
    for params in tried(study):
        assert 1e-5 <= params["rate"] <= 1e-1
        assert 0.3 <= params["dropout"] <= 0.6
        assert round(params["momentum"], 9) in (0.5, 0.6, 0.7, 0.8, 0.9)
        assert params["width"] in range(150, 251, 10)
        assert params["batch"] in range(1, 257)
        assert type(params["width"]) is type(params["batch"]) is int
        assert params["optimiser"] in ("sgd", "adam", None)
        assert params["depth"] == 4


@every_sampler
def test_maximising_mirrors_minimising(name):
    highest = run(name, lambda trial: -mixed(trial), 20, direction="maximize")
    assert tried(highest) == tried(run(name, mixed, 20))


@every_sampler
def test_ask_and_tell_matches_optimize(name):
    study = new_study(name, 14)
    for _ in range(14):
        trial = study.ask(RANGES)
        study.tell(trial, mixed_loss(trial.params))
    assert tried(study) == tried(run(name, mixed, 14))


@every_sampler
def test_the_seed_changes_the_trials(name):
    assert tried(run(name, mixed, 6, seed=1)) != tried(run(name, mixed, 6, seed=2))


@every_sampler
def test_runs_past_its_budget(name):
    study = new_study(name, 6)
    study.optimize(bowl, n_trials=24)
    assert len(distinct(study)) >= 14


@every_learner
@pytest.mark.parametrize("mishap", ["pruned", "failed"])
def test_learns_despite_pruned_and_failed_trials(name, mishap):
    def objective(trial):
        loss = bowl(trial)
        if trial.number % 5:
            return loss
        if mishap == "pruned":
            trial.report(loss, 0)
            raise optuna.TrialPruned
        if trial.number % 2:
            raise MemoryError
        return math.nan

    study = run(name, objective, 60)
    assert sum(trial.state == TrialState.COMPLETE for trial in study.trials) == 48
    assert late_loss(study) < LEARNT


@every_sampler
def test_keeps_going_while_nothing_succeeds(name):
    def objective(trial):
        if trial.number % 4 == 0:
            raise MemoryError
        bowl(trial)
        if trial.number % 4 == 1:
            trial.report(math.nan, 0)
            raise optuna.TrialPruned
        return math.inf if trial.number % 4 == 2 else math.nan

    study = run(name, objective, 20)
    assert len(distinct(study)) >= 9
    assert all(abs(value) <= 5 for params in tried(study) for value in params.values())


@every_sampler
def test_works_under_hyperband(name):
    def objective(trial):
        loss = bowl(trial)
        for step in (1, 2, 4):
            trial.report(loss + 1 / step, step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return loss

    pruner = optuna.pruners.HyperbandPruner(max_resource=4, reduction_factor=2)
    study = run(name, objective, 24, pruner=pruner, study_name="fixes the brackets")
    assert {trial.state for trial in study.trials} == {TrialState.COMPLETE, TrialState.PRUNED}
    assert len(distinct(study)) >= 16


@every_sampler
def test_conditional_and_changing_ranges(name):
    def objective(trial):
        layers = trial.suggest_int("layers", 1, 3)
        frozen = trial.suggest_int("frozen", 0, layers)
        return frozen + sum(trial.suggest_float(f"drop{i}", 0, 1) for i in range(layers))

    study = run(name, objective, 20)
    assert len(study.trials) == 20
    assert len({params["layers"] for params in tried(study)}) > 1
    assert all(params["frozen"] <= params["layers"] for params in tried(study))


@every_sampler
def test_threads_share_one_sampler(name):
    study = new_study(name, 16)
    study.optimize(bowl, n_trials=16, n_jobs=4)
    assert [trial.state for trial in study.trials] == [TrialState.COMPLETE] * 16
    assert len(distinct(study)) >= 8


@every_sampler
def test_workers_with_one_seed_share_storage_without_doubling_up(name):
    storage = optuna.storages.InMemoryStorage()
    workers = [
        new_study(name, 60, storage=storage, study_name="shared", load_if_exists=True)
        for _ in range(3)
    ]
    for _ in range(20):
        running = [(study, study.ask()) for study in workers]
        results = [(study, trial, bowl(trial)) for study, trial in running]
        for study, trial, loss in reversed(results):
            study.tell(trial, loss)
    assert len(distinct(workers[0])) >= 42
    if name not in ("random", "grid"):
        assert late_loss(workers[0]) < LEARNT


@every_sampler
def test_a_resumed_study_goes_on_as_if_never_stopped(name):
    storage = optuna.storages.InMemoryStorage()
    for more in (1, 6, 8, 5):
        study = new_study(name, 20, storage=storage, study_name="long", load_if_exists=True)
        study.optimize(mixed, n_trials=more)
    assert tried(study) == tried(run(name, mixed, 20))


@pytest.mark.parametrize("name", ["dbo-fla", "cmaes", "grid"])
def test_resumes_from_a_database(name, tmp_path):
    url = f"sqlite:///{tmp_path / 'study.db'}"
    for more in (5, 5):
        study = new_study(name, 10, storage=url, study_name="long", load_if_exists=True)
        study.optimize(mixed, n_trials=more)
    assert tried(study) == tried(run(name, mixed, 10))


@every_sampler
def test_survives_pickling_midway(name):
    study = new_study(name, 12)
    study.optimize(bowl, n_trials=5)
    study.sampler = pickle.loads(pickle.dumps(study.sampler))
    study.optimize(bowl, n_trials=7)
    assert tried(study) == tried(run(name, bowl, 12))


@every_sampler
def test_nine_points_cost_nine_trials(name):
    study = run(name, nine, 40)
    assert len(study.trials) == len(distinct(study)) == 9
    assert study.best_params == {"rate": 0.01, "epochs": 7}


@every_sampler
def test_ask_and_tell_covers_nine_points_before_repeating(name):
    study = new_study(name, 6)
    for _ in range(4):
        for trial in [study.ask(NINE) for _ in range(3)]:
            study.tell(trial, nine(trial))
    first = {(params["rate"], params["epochs"]) for params in tried(study)[:9]}
    assert first == set(itertools.product([0.001, 0.01, 0.1], [3, 5, 7]))
    assert len(study.trials) == 12


@every_sampler
def test_refuses_several_objectives(name):
    study = new_study(name, 10, directions=["minimize", "maximize"])
    with pytest.raises(FedflockError, match="one objective but the study has 2"):
        study.ask()
