"""What fedflock assumes of Flower's private API. Run this first when changing the pin."""

import re
import ssl
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import httpx
import numpy as np
import pytest
from flwr.app.message.arraychunk import ArrayChunk
from networked.harness import Deployment

import fedflock
from fedflock.federation.flower import internals
from fedflock.federation.flower.internals import CHUNK_BYTES, Fleet
from fedflock.federation.flower.superlink import SuperLink
from fedflock.federation.parties.address import Address
from fedflock.federation.parties.folders import CoordinatorFolder, SiteFolder
from fedflock.federation.remote.parcels import Parcel

SOURCE = Path(fedflock.__file__).parent


@pytest.fixture
def line(tmp_path):
    """A SuperLink, and the Fleet clients of sites a and b."""
    with Deployment(tmp_path, None) as deployment:
        superlink = SuperLink(CoordinatorFolder(deployment.coordinator), 2**26)
        deployment.enter_context(superlink.serving(Address.parse(deployment.address)))
        fleets = []
        for name in "ab":
            site = SiteFolder(deployment.folder / name)
            tls = ssl.create_default_context(cafile=site.authority_file)
            fleet = Fleet(deployment.address, tls, site.signing_key(), use_proxy=False)
            fleets.append(deployment.enter_context(closing(fleet)))
            fleet.activate()
        pool = deployment.enter_context(ThreadPoolExecutor())
        yield superlink, *fleets, lambda parcels: pool.submit(dict, superlink.exchange(parcels, 60))


def test_the_pin_is_exact_and_installed():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert f"flwr=={version('flwr')}" in project["optional-dependencies"]["flower"]


def test_only_one_module_uses_flowers_private_api():
    public = {"flwr.app", "flwr.clientapp", "flwr.serverapp"}
    users = {
        path.name
        for path in SOURCE.rglob("*.py")
        if set(re.findall(r"(?:from|import) (flwr[\w.]*)", path.read_text())) - public
    }
    assert users == {"internals.py"}


def test_flower_imports_as_usual_after_a_node_has_taken_only_its_messages():
    program = (
        "import sys, fedflock.federation.flower.node; assert 'grpc' not in sys.modules;"
        "import flwr; print(flwr.__version__, flwr.app.Message.__name__)"
    )
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output.split() == [version("flwr"), "Message"]


def test_chunks_are_flowers_own_objects():
    (name, chunk), _ = internals._chunks(bytes(CHUNK_BYTES + 1))
    assert name == ArrayChunk(chunk).object_id
    assert internals._head(chunk) + chunk == ArrayChunk(chunk).deflate()


@pytest.mark.parametrize("size", [0, 1000, 2 * CHUNK_BYTES + 5])
@pytest.mark.parametrize("repeats", [False, True], ids=["random", "zeros"])
def test_a_parcel_crosses_both_ways_and_leaves_nothing_stored(line, size, repeats):
    superlink, a, b, exchange = line
    body = bytes(size) if repeats else np.random.default_rng(0).bytes(size)
    replies = exchange({site: Parcel(site.encode(), body) for site in "ab"})
    for fleet in (a, b):
        parcel, letter = fleet.pull(2**30)
        fleet.push(Parcel(parcel.header * 2, parcel.body[::-1]), letter)
    assert replies.result() == {site: (site.encode() * 2, body[::-1]) for site in "ab"}
    assert superlink.link.stored() == 0


def test_a_node_that_restarts_is_let_in_at_once_and_gets_its_letter_again(line):
    _, a, _, exchange = line
    replies = exchange({"a": Parcel(b"question")})
    assert a.pull(2**30).parcel.header == b"question"
    a.activate()
    a.push(Parcel(b"answer"), a.pull(2**30).metadata)
    assert replies.result()["a"].header == b"answer"


def test_a_node_cannot_answer_for_another(line):
    _, a, b, exchange = line
    replies = exchange({"a": Parcel(b"question")})
    letter = a.pull(2**30).metadata
    with pytest.raises(httpx.HTTPStatusError, match="410"):
        b.push(Parcel(b"from b"), letter)
    a.push(Parcel(b"from a"), letter)
    assert replies.result()["a"].header == b"from a"


def test_a_node_that_leaves_ends_the_wait_for_it(line):
    superlink, a, _, exchange = line
    assert superlink.ready() == {"a", "b"}
    replies = exchange({"a": Parcel(b"question")})
    a.pull(2**30)
    a.deactivate()
    assert replies.result() == {"a": "gone"}
    assert (superlink.ready(), superlink.link.stored()) == ({"b"}, 0)


def test_the_run_has_no_token_that_could_expire(line):
    state = line[0].link._state
    assert [run.status.status for run in state.get_run_info()] == ["running"]
    assert not state.task_token_store
