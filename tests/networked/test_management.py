"""Federation folders, and what `serve` and `join` refuse before they connect."""

import pytest
from synthetic import NETWORK, run_command

import fedflock
from fedflock import FedflockError
from fedflock.runs import networked


@pytest.fixture
def folder(tmp_path):
    networked.init(tmp_path / "federation", address="hub.example:9092", sites="a, B,c")
    return tmp_path / "federation"


def test_each_party_gets_an_owner_only_folder_with_no_other_partys_secret(folder):
    assert sorted(path.name for path in folder.iterdir()) == ["a", "b", "c", "coordinator"]
    assert not any(path.stat().st_mode & 0o077 for path in folder.rglob("*"))
    secrets = [p for p in folder.rglob("*") if p.is_file() and b"PRIVATE KEY" in p.read_bytes()]
    assert sorted(str(path.relative_to(folder)) for path in secrets) == [
        *("a/site.key", "b/site.key", "c/site.key"),
        "coordinator/server.key",
    ]


def test_the_commands_make_admit_revoke_and_show(tmp_path):
    def federation(*arguments):
        result = run_command("federation", *arguments, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        return result.stdout

    federation("init", "f", "--sites", "a", "--address", "[::1]:9092")
    fingerprint = federation("key", "f/coordinator/invitation.toml", "d").strip()
    assert federation("admit", "f/coordinator", "d", "d/site.pub").strip() == fingerprint
    federation("revoke", "f/coordinator", "a")
    lines = federation("status", "f/coordinator").splitlines()
    assert lines[0] == "Coordinator at [::1]:9092: not serving."
    assert lines[2].split() == ["d", "admitted", fingerprint]
    assert lines[3].split()[:2] == ["a", "revoked"]
    assert lines[1] in federation("status", "d")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"address": "hub.example"}, "not HOST:PORT"),
        ({"address": "hub:99999"}, "not HOST:PORT"),
        ({"address": "0.0.0.0:9092"}, "--listen"),
        ({"sites": "a,A"}, "same name"),
        ({"sites": "a,../b"}, "cannot be called"),
        ({"sites": "coordinator"}, "cannot be called"),
        ({"sites": [f"s{n}" for n in range(101)]}, "at most 100"),
    ],
)
def test_init_refuses_bad_input_and_makes_nothing(tmp_path, options, complaint):
    with pytest.raises(FedflockError, match=complaint):
        networked.init(tmp_path / "f", **{"address": "hub:9092"} | options)
    assert not (tmp_path / "f").exists()


def test_keys_are_never_overwritten(folder):
    with pytest.raises(FedflockError, match="not an empty folder"):
        networked.init(folder, address="hub:1")
    with pytest.raises(FedflockError, match="not an empty folder"):
        networked.make_key(folder / "coordinator" / "invitation.toml", folder / "a")


def test_admit_refuses_a_private_reused_or_revoked_key(folder):
    networked.revoke(folder, "c")
    for name, key, complaint in [
        ("d", "a/site.key", "not a site's public key"),
        ("d", "a/site.pub", "Site a is admitted with that key"),
        ("a", "b/site.pub", "Site a is admitted with another key"),
        ("c", "c/site.pub", "was revoked"),
    ]:
        with pytest.raises(FedflockError, match=complaint):
            networked.admit(folder, name, folder / key)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("format = 1", "format = 2", "newer fedflock"),
        ("min_sites = 2", "min_sites = 1", "policy.min_sites in .* is wrong"),
        ("[policy]", "[policy", "not valid TOML"),
    ],
)
def test_a_damaged_or_newer_folder_is_one_sentence(folder, bars, old, new, complaint):
    card = folder / "a" / "site.toml"
    card.write_text(card.read_text().replace(old, new))
    with pytest.raises(FedflockError, match=complaint):
        fedflock.join(folder / "a", bars)


def test_a_key_that_others_can_read_is_refused(folder, bars):
    (folder / "a" / "site.key").chmod(0o644)
    with pytest.raises(FedflockError, match="chmod 600"):
        fedflock.join(folder / "a", bars)


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("policy.inspect=true", "did you mean policy.inspected"),
        ("policy.min_people=0", "policy.min_people cannot be '0'"),
        ("network.rounds=3", "give it to serve"),
    ],
)
def test_join_refuses_settings_that_are_wrong_or_not_its_own(folder, bars, setting, complaint):
    with pytest.raises(FedflockError, match=complaint):
        fedflock.join(folder / "a", bars, set=[setting])


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"set": {"server.aggregate": "median"}}, "server.aggregate needs single sites'"),
        ({"set": {"federation.compression": "top"}}, "federation.mode=inspected"),
        ({"set": {"forest.pooled": True}}, "forest.pooled needs single sites'"),
        ({"recipe": "fed-hoer"}, "search.scope=site needs single sites'"),
        ({"set": {"federation.train": "a"}}, "needs 2 or more sites to train"),
        ({"set": {"federation.evaluate": "x"}}, "no admitted site called 'x'"),
        ({"set": {"federation.train": "a,b", "federation.evaluate": "b"}}, "choose one"),
        ({"split": "site"}, "federation.evaluate"),
        ({"layout": "{label}/*"}, "give --layout to join"),
        ({"sites": 4}, "use 2 to 3"),
    ],
)
def test_serve_refuses_before_any_site_has_to_join(folder, tmp_path, options, complaint):
    with pytest.raises(FedflockError, match=complaint):
        fedflock.serve(folder / "coordinator", tmp_path / "run", listen="127.0.0.1:1", **options)
    assert not (tmp_path / "run").exists()


def test_the_folders_cannot_be_mixed_up(folder, tmp_path, bars):
    with pytest.raises(FedflockError, match="not a coordinator's folder"):
        fedflock.serve(folder / "a", tmp_path / "run")
    with pytest.raises(FedflockError, match="not a site's folder"):
        fedflock.join(folder / "coordinator", bars)


def test_a_local_run_does_not_pretend_to_add_noise(bars, tmp_path):
    with pytest.raises(FedflockError, match=r"privacy.epsilon is for real sites"):
        fedflock.train(bars, tmp_path / "run", set=NETWORK | {"privacy.epsilon": 1}, quiet=True)


def test_without_flower_the_functions_exist_and_say_what_to_install(folder, bars, monkeypatch):
    monkeypatch.setattr(networked.commands, "find_spec", lambda _: None)
    for call in (lambda: fedflock.join(folder / "a", bars), lambda: networked.status(folder)):
        with pytest.raises(FedflockError, match=r"pip install 'fedflock\[flower\]'"):
            call()
