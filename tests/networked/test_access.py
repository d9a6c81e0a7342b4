"""Who and what the federation's address lets in."""

import os
import shutil
import ssl
import subprocess
import sys
from base64 import b64encode
from pathlib import Path

import httpx
import pytest
from cryptography.hazmat.primitives import serialization
from networked.harness import Deployment, free_port, wait_until

import fedflock
from fedflock import FedflockError
from fedflock.federation.flower.internals import CHUNK_BYTES, KEY_HEADER, NODE_PATHS
from fedflock.federation.flower.superlink import SuperLink
from fedflock.federation.parties.address import Address
from fedflock.federation.parties.folders import CoordinatorFolder
from fedflock.runs import networked

APP = Path(__file__).parents[2] / "deploy" / "flower-app"


@pytest.fixture(scope="module")
def served(tmp_path_factory, site_data):
    with Deployment(tmp_path_factory.mktemp("served"), site_data) as deployment:
        superlink = SuperLink(CoordinatorFolder(deployment.coordinator), 2**20)
        with superlink.serving(Address.parse(deployment.address)):
            yield deployment


@pytest.fixture
def client(served):
    """Names an admitted key, but cannot sign with it."""
    site = served.folder / "a"
    headers = {
        KEY_HEADER: b64encode((site / "site.pub").read_bytes()).decode(),
        "content-type": "application/protobuf",
    }
    tls = ssl.create_default_context(cafile=site / "authority.crt")
    url = f"https://{served.address}"
    with httpx.Client(base_url=url, verify=tls, headers=headers, trust_env=False) as client:
        yield client


def test_none_of_flowers_other_routes_exists(client):
    from flwr.supercore.protobuf.translation import PROTOBUF_REQUEST_TYPES

    others = {path for _, path in PROTOBUF_REQUEST_TYPES} - NODE_PATHS
    assert {"/v1/control/start-run", "/v1/fleet/register-node", "/v1/fleet/get-fab"} <= others
    assert {client.post(path).status_code for path in others} == {404}
    assert {client.get(path).status_code for path in ("/docs", "/health", "/")} == {404}


def test_flowers_own_tool_can_neither_submit_a_run_nor_register_a_node(served, tmp_path):
    authority = served.folder / "a" / "authority.crt"
    (tmp_path / "config.toml").write_text(
        f"[superlink.ours]\naddress = '{served.address}'\nroot-certificates = '{authority}'\n"
    )
    key = tmp_path / "key.pub"
    public = serialization.load_pem_public_key((served.folder / "a" / "site.pub").read_bytes())
    key.write_bytes(
        public.public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    )
    for arguments in (["run", APP], ["supernode", "register", key]):
        result = subprocess.run(
            [Path(sys.executable).with_name("flwr"), *arguments, "ours"],
            env=os.environ | {"FLWR_HOME": str(tmp_path)},
            capture_output=True,
            text=True,
            check=False,
        )
        assert result.returncode != 0
        assert "refused" in result.stdout + result.stderr or "404" in result.stdout + result.stderr


def test_every_node_route_needs_a_signature(client):
    assert {client.post(path).status_code for path in NODE_PATHS} == {401}


def test_a_large_or_unmeasured_call_is_refused_unread(client):
    assert client.post("/v1/fleet/push-object", content=bytes(2 * CHUNK_BYTES)).status_code == 413
    assert client.post("/v1/fleet/push-object", content=iter([b"0"])).status_code == 413


def test_there_is_no_plain_http(served):
    with pytest.raises(httpx.TransportError):
        httpx.post(f"http://{served.address}/v1/fleet/activate-node", trust_env=False)


def test_a_key_is_unknown_until_admitted_and_refused_once_revoked(served, tmp_path):
    site = tmp_path / "d"
    shown = networked.make_key(served.coordinator / "invitation.toml", site)
    with pytest.raises(FedflockError, match="key is unknown to the coordinator"):
        fedflock.join(site, served.data / "a")

    assert networked.admit(served.coordinator, "d", site / "site.pub") == shown
    shutil.move(site, served.folder / "d")
    process = served.join("d", data=served.data / "a")
    wait_until(lambda: "Connected" in served.log("d"))
    networked.revoke(served.coordinator, "d")
    assert process.wait(60) == 1
    assert served.log("d").splitlines()[-1].startswith("Error: The coordinator has revoked")


def test_another_federations_certificate_is_refused(served, tmp_path):
    networked.init(tmp_path / "other", address=served.address, sites="a")
    with pytest.raises(FedflockError, match=r"certificate .* is not this federation's"):
        fedflock.join(tmp_path / "other" / "a", served.data / "a")


def test_a_certificate_for_another_host_is_refused(served, tmp_path):
    site = shutil.copytree(served.folder / "b", tmp_path / "b")
    card = site / "site.toml"
    card.write_text(card.read_text().replace("127.0.0.1", "localhost"))
    with pytest.raises(FedflockError, match="Hostname mismatch"):
        fedflock.join(site, served.data / "b")


def test_a_taken_port_is_one_sentence(served, tmp_path):
    networked.init(tmp_path / "other", address=f"127.0.0.1:{free_port()}", sites="a,b")
    with pytest.raises(FedflockError, match=r"cannot listen at .*\(Address already in use\)"):
        fedflock.serve(tmp_path / "other" / "coordinator", tmp_path / "run", listen=served.address)
