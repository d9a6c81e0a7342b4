"""One masked run, with every byte that reaches the coordinator captured."""

import os
import re
from types import SimpleNamespace

import numpy as np
import pytest
from networked.harness import ONE_BACKBONE, PATIENCE, SITES, Deployment
from PIL import Image

from fedflock.federation.flower.gate import Gate
from fedflock.federation.flower.superlink import SuperLink
from fedflock.federation.remote.letters import REPLIES, Masked, Plain


@pytest.fixture(scope="module")
def captured(tmp_path_factory, site_data, untrained_backbones):
    root, wire, parcels = tmp_path_factory.mktemp("captured"), bytearray(), []
    call, exchange = Gate.__call__, SuperLink.exchange

    async def tapped_call(self, scope, receive, send):
        async def tapped_receive():
            wire.extend((event := await receive()).get("body", b""))
            return event

        wire.extend(repr(scope["headers"]).encode())
        await call(self, scope, tapped_receive, send)

    def tapped_exchange(self, *arguments):
        for site, parcel in exchange(self, *arguments):
            parcels.append((site, REPLIES.validate_json(parcel.header), bytes(parcel.body)))
            yield site, parcel

    with Deployment(root, site_data) as deployment, pytest.MonkeyPatch.context() as patch:
        patch.setattr(Gate, "__call__", tapped_call)
        patch.setattr(SuperLink, "exchange", tapped_exchange)
        patch.delenv("HF_HUB_OFFLINE")
        sites = [deployment.join(site, quirk="watched") for site in SITES]
        deployment.serve(root / "run", ONE_BACKBONE)
        assert [site.wait(PATIENCE) for site in sites] == [0, 0, 0]
    folders = (root / "run", deployment.coordinator)
    stored = b"".join(p.read_bytes() for f in folders for p in f.rglob("*") if p.is_file())
    return SimpleNamespace(deployment=deployment, seen=bytes(wire) + stored, parcels=parcels)


def test_no_pixels_paths_or_subject_ids_reach_the_coordinator(captured, site_data):
    assert len(captured.seen) > sum(len(body) for _, _, body in captured.parcels) > 100_000
    for secret in (b"patient", b".png", os.fsencode(site_data), b"\x89PNG"):
        assert secret not in captured.seen
    for path in sorted(site_data.rglob("0.png"))[::5]:
        assert np.asarray(Image.open(path))[5, :8].tobytes() not in captured.seen


def test_every_number_from_a_single_site_looks_random(captured):
    assert not any(isinstance(reply, Plain) for _, reply, _ in captured.parcels)
    assert all(isinstance(reply, Masked) for _, reply, body in captured.parcels if body)
    words = np.concatenate([np.frombuffer(body, "<i8") for _, _, body in captured.parcels])
    # Unmasked, nearly all would be tiny beside the ring's range, and many would repeat.
    assert np.mean(np.abs(words / 2.0**63) < 0.01) < 0.02
    assert len(np.unique(words)) == len(words)


def test_the_audit_log_lists_what_the_coordinator_got(captured):
    for site in SITES:
        received = [reply.type for name, reply, _ in captured.parcels if name == site]
        log = captured.deployment.audit(site)
        assert [entry["type"] for entry in log] == received
        assert {"CountSamples", "SumFeatures"} <= {entry.get("request") for entry in log}
        assert not any({"own", "pairs", "boxes"} & set(entry) for entry in log)


def test_a_site_says_what_will_leave_before_it_connects(captured):
    log = captured.deployment.log("a")
    assert log.index("What will leave this site") < log.index("network:")


def test_a_site_loads_no_torch_and_calls_only_the_coordinator(captured):
    for site in SITES:
        log = captured.deployment.log(site)
        assert "loaded: []" in log
        assert set(re.findall(r"network: (.*)", log)) == {"127.0.0.1"}


def test_a_coordinator_calls_nobody(deployment, tmp_path, monkeypatch):
    monkeypatch.delenv("HF_HUB_OFFLINE")
    for site in SITES:
        deployment.join(site)
    assert deployment.start_serving(tmp_path / "run", ONE_BACKBONE, "watched").wait(PATIENCE) == 0
    assert "network:" not in deployment.log("serve")
