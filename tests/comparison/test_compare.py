import json
import shutil

import pytest
from filelock import FileLock
from synthetic import BACKBONES, HEAD, NETWORK, outcome, run_command, write_images

import fedflock
from fedflock import FedflockError
from fedflock.checkpoints import Checkpoint
from fedflock.comparison import runner
from fedflock.comparison.budget import as_planned
from fedflock.comparison.tables import summary_lines
from fedflock.runs.folder import RunFolder
from fedflock.settings import resolve, with_values

SMALL = NETWORK | {
    "network.rounds": 2,
    "network.width": 4,
    "search.trials": 2,
    "search.space": {"network.learning_rate": {"low": 0.001, "high": 0.01}},
}


def compare(data, out, **options):
    usual = {"methods": "psoga", "seeds": 2, "set": SMALL, "quiet": True}
    return fedflock.compare(data, out, **usual | options)


def contents(folder):
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.fixture(scope="module")
def finished(bars, tmp_path_factory):
    out = tmp_path_factory.mktemp("comparison") / "out"
    return out, compare(bars, out)


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "out")


def test_every_search_and_the_pooled_run_do_the_same_work(finished):
    out, comparison = finished
    assert list(comparison.methods) == ["psoga", "random", "untuned", "pooled", "alone"]
    for seed in (0, 1):
        outcomes = {name: method.outcomes[seed] for name, method in comparison.methods.items()}
        assert len({each.test_images for each in outcomes.values()}) == 1
        assert len({outcomes[name].images_trained for name in ("psoga", "random", "pooled")}) == 1
        assert outcomes["untuned"].trials == 0
    assert RunFolder(out / "runs/pooled/seed-0").metrics().data.sites == 1
    tables = {"summary.csv", "results.csv", "tests.csv", "convergence.csv"}
    assert {path.name for path in out.glob("*.csv")} == tables


def test_a_cell_is_a_run_that_train_repeats(bars, finished, tmp_path):
    cell = RunFolder(finished[0] / "runs/psoga/seed-1")
    repeated = fedflock.train(bars, tmp_path / "run", recipe=cell.settings_file, quiet=True)
    assert outcome(repeated) == outcome(cell.metrics())
    assert repeated.accuracy == finished[1].methods["psoga"].figures[1]


def test_an_interrupted_comparison_resumes_to_the_same_result(
    bars, finished, tmp_path, monkeypatch
):
    begun, run_job = [], runner.run_job

    def stop_the_third(command, source):
        begun.append(command.folder.path)
        if len(begun) == 3:
            monkeypatch.setattr(command.folder, "finish", interrupt)
        return run_job(command, source)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(runner, "run_job", stop_the_third)
    with pytest.raises(KeyboardInterrupt):
        compare(bars, tmp_path)
    assert fedflock.compare(bars, tmp_path, resume=True, quiet=True) == finished[1]
    assert len(begun) == len(set(begun)) + 1 == 9
    assert (tmp_path / "report.html").read_bytes() == (finished[0] / "report.html").read_bytes()


def test_resuming_adds_methods_and_leaves_finished_runs_alone(bars, copy):
    before = contents(copy / "runs")
    comparison = compare(bars, copy, methods=["psoga", "none"], resume=True)
    assert comparison.methods["none"].description.endswith("with no search.")
    assert before.items() < contents(copy / "runs").items()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "already holds a comparison"),
        ({"resume": True, "trials": 5}, "has search.trials = 2, not 5"),
        ({"resume": True, "methods": "tpe,psoga"}, "first method, psoga, not tpe"),
    ],
)
def test_a_comparison_is_never_overwritten_or_mixed(bars, copy, options, message):
    before = contents(copy)
    with pytest.raises(FedflockError, match=message):
        compare(bars, copy, **options)
    assert contents(copy) == before


def test_resuming_refuses_other_data_a_second_process_and_a_newer_format(bars, copy, tmp_path):
    with pytest.raises(FedflockError, match="data has changed"):
        compare(write_images(tmp_path / "other", seed=1), copy, resume=True)
    with FileLock(copy / ".lock"), pytest.raises(FedflockError, match="Another process"):
        compare(bars, copy, resume=True)
    for content, message in ((json.dumps({"format": 2}), "newer fedflock"), ("{", "damaged")):
        (copy / "comparison.json").write_text(content)
        with pytest.raises(FedflockError, match=message):
            compare(bars, copy, resume=True)


def test_a_folder_of_other_things_is_refused(bars, tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(FedflockError, match="is not empty"):
        compare(bars, tmp_path, resume=True)
    with pytest.raises(FedflockError, match="is a file"):
        compare(bars, tmp_path / "results.csv")
    assert list(contents(tmp_path).values()) == [b"mine"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seeds": 1}, "use 2 to 1,000"),
        ({"trials": 1}, "One trial is no search"),
        ({"set": SMALL | {"search.space": {}}}, "No setting is left to search"),
        ({"set": SMALL | {"search.options.populaton": 4}}, "did you mean population"),
        ({"set": SMALL | {"network.model": "no-such-model"}}, "Seed 0, psoga: "),
    ],
)
def test_bad_options_leave_nothing_behind(bars, tmp_path, options, message):
    with pytest.raises(FedflockError, match=message):
        compare(bars, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_one_run_plans_for_the_budget_and_the_rest_follow_it(bars, tmp_path, monkeypatch):
    def planned_with_a_cut(settings, pilot):
        plan = pilot.checkpoints.load("plan")
        pilot.checkpoints.save("plan", Checkpoint(plan.facts | {"rounds": 1}, {}))
        return as_planned(settings, pilot)

    monkeypatch.setattr(runner, "as_planned", planned_with_a_cut)
    compare(bars, tmp_path, methods="random", sites=1, budget=40_000)
    runs = [resolve(path) for path in sorted(tmp_path.glob("runs/*/*/settings.toml"))]
    assert [(run.budget, run.network.rounds) for run in runs] == [(10_000, 2), *3 * [("none", 1)]]


def test_a_budget_too_small_for_any_search_is_an_error(bars, tmp_path, monkeypatch):
    def one_trial(settings, pilot):
        return with_values(settings, {"search.trials": 1})

    monkeypatch.setattr(runner, "as_planned", one_trial)
    with pytest.raises(FedflockError, match="no time to search: raise --budget"):
        compare(bars, tmp_path / "out", budget=40_000)
    assert not (tmp_path / "out").exists()


@pytest.mark.usefixtures("untrained_backbones")
def test_federated_heads_are_identical_to_pooled_ones(bars, tmp_path):
    one_backbone = HEAD | {"head.backbones": BACKBONES[:1], "head.mirror": False}
    comparison = compare(bars, tmp_path, methods="random", set=one_backbone, folds=1, budget=40_000)
    assert {test.against: test.verdict for test in comparison.tests}["pooled"] == "identical"
    assert comparison.methods["random"].outcomes[0].convergence[0][0] == 1
    assert resolve(tmp_path / "runs/pooled/seed-1/settings.toml").head.backbones == BACKBONES[:1]


def test_the_command_summarises_on_standard_error(bars, copy, finished):
    done = run_command("compare", bars, "--out", copy, "--methods", "psoga", "--resume")
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert "\n".join(summary_lines(finished[1])) in done.stderr
