"""Sites that die, stall, overreach or are shut out, as real processes."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from networked.harness import ONE_BACKBONE, PATIENCE, absences, wait_until

from fedflock import FedflockError
from fedflock.runs import networked


def join_two_sound_sites(deployment):
    return [deployment.join(site) for site in "ab"]


def test_a_killed_site_is_named_and_the_run_goes_on(deployment, tmp_path):
    sound, dying = join_two_sound_sites(deployment), deployment.join("c", quirk="dies")
    settings = ONE_BACKBONE | {"folds": 3, "federation.deadline": 5}
    metrics = deployment.serve(tmp_path / "run", settings)

    assert dying.wait() == -signal.SIGKILL
    assert absences(metrics) == {("c", "missed the deadline"), ("c", "was away")}
    assert metrics.samples == 120
    assert metrics.accuracy > 0.9
    assert "missed the deadline" in (tmp_path / "run" / "report.html").read_text()
    assert [site.wait(PATIENCE) for site in sound] == [0, 0]


def test_a_restarted_site_answers_the_round_that_it_died_in(deployment, tmp_path):
    join_two_sound_sites(deployment)
    dying = deployment.join("c", quirk="dies")
    with ThreadPoolExecutor() as pool:
        run = pool.submit(deployment.serve, tmp_path / "run", ONE_BACKBONE)
        assert dying.wait(PATIENCE) == -signal.SIGKILL
        deployment.join("c")

    assert run.result().samples == 36
    assert absences(run.result()) == set()


def test_a_slow_site_is_named_then_waited_for_as_the_quorum_asks(deployment, tmp_path):
    join_two_sound_sites(deployment)
    deployment.join("c", quirk="stalls")
    settings = ONE_BACKBONE | {"federation.deadline": 5, "federation.quorum": 3}
    serving = deployment.start_serving(tmp_path / "run", settings)

    wait_until(lambda: "Site c missed the deadline." in deployment.log("serve") or serving.poll())
    assert networked.status(deployment.coordinator).count("connected") == 3
    (deployment.folder / "go").touch()

    assert serving.wait(PATIENCE) == 0
    assert "Site c is back." in deployment.log("serve")
    assert "no longer wanted a reply" in deployment.log("c")


def test_an_oversized_reply_is_turned_away_and_named(deployment, tmp_path):
    join_two_sound_sites(deployment)
    deployment.join("c", quirk="bloats")
    settings = ONE_BACKBONE | {"folds": 3, "federation.reply_megabytes": 4}
    metrics = deployment.serve(tmp_path / "run", settings)

    assert absences(metrics) == {("c", "sent a reply above federation.reply_megabytes")}
    assert metrics.accuracy > 0.9


def test_a_site_revoked_during_a_run_is_out_at_once(deployment, tmp_path):
    join_two_sound_sites(deployment)
    revoked = deployment.join("c", quirk="stalls")
    with ThreadPoolExecutor() as pool:
        run = pool.submit(deployment.serve, tmp_path / "run", ONE_BACKBONE | {"folds": 3})
        wait_until(lambda: any(e.get("request") == "SumFeatures" for e in deployment.audit("a")))
        networked.revoke(deployment.coordinator, "c")
        (deployment.folder / "go").touch()
        assert revoked.wait(PATIENCE) == 1

    assert "has revoked this site's key" in deployment.log("c")
    assert absences(run.result()) == {("c", "was away")}


def test_a_site_that_claims_a_billion_samples_is_named_before_training(deployment, tmp_path):
    join_two_sound_sites(deployment)
    deployment.join("c", quirk="boasts")
    with pytest.raises(FedflockError, match="Site c gave an impossible value for its samples"):
        deployment.serve(tmp_path / "run", ONE_BACKBONE)


def test_sites_that_never_come_are_named(deployment, tmp_path):
    with pytest.raises(FedflockError, match="No word from a, b, c"):
        deployment.serve(tmp_path / "run", {"federation.wait": 0})
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("policy", "settings", "complaint"),
    [
        ("min_people=2", {"federation.mode": "inspected"}, "does not allow inspected mode"),
        ("epsilon=2", {}, "Site c requires differential privacy"),
        ("min_people=4", {}, "3 of the 4 people"),
        ("max_size=16", {"federation.quorum": 3}, "site c refused terms that its policy forbids"),
    ],
)
def test_a_coordinator_cannot_lower_a_policy(deployment, tmp_path, policy, settings, complaint):
    join_two_sound_sites(deployment)
    deployment.join("c", "--set", f"policy.{policy}")
    with pytest.raises(FedflockError, match=complaint):
        deployment.serve(tmp_path / "run", ONE_BACKBONE | settings)
    assert not any(entry["type"] == "plain" for entry in deployment.audit("c"))
