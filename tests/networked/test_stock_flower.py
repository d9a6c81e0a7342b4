"""The standard ServerApp and ClientApp, under stock Flower's own programs."""

import json
import os
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from networked.harness import ONE_BACKBONE, free_port, wait_until
from synthetic import BACKBONES, as_options

import fedflock

APP = Path(__file__).parents[2] / "deploy" / "flower-app"
PROGRAMS = Path(sys.executable).parent


@pytest.mark.skipif(
    "FEDFLOCK_SLOW_TESTS" not in os.environ,
    reason="Stock Flower takes minutes over its 46 exchanges: set FEDFLOCK_SLOW_TESTS=1.",
)
def test_flwr_run_gives_a_masked_run(deployment, tmp_path):
    port = int(deployment.address.rpartition(":")[2])
    (tmp_path / "config.toml").write_text(
        f"[superlink.ours]\naddress = '{deployment.address}'\ninsecure = true\n"
    )
    environment = os.environ | {
        "PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}",
        "FLWR_HOME": str(tmp_path),
        "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
        "FLWR_SUPEREXEC_TASK_POLL_INTERVAL": "0.1",
    }

    def start(name, program, port, *options):
        where = ["--insecure", "--host", "127.0.0.1", "--port", port]
        process = deployment.start(name, [PROGRAMS / program, *where, *options], env=environment)
        # Given the chance, it stops its own children.
        deployment.callback(process.wait, 30)
        deployment.callback(process.terminate)

    def is_listening():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    start("superlink", "flower-superlink", port)
    wait_until(is_listening)
    for site in ("a", "b"):
        config = (
            f"site='{tmp_path / site}' data='{deployment.data / site}' "
            f"set='policy.models={BACKBONES[1]}'"
        )
        options = ["--superlink", deployment.address, "--node-config", config]
        start(site, "flower-supernode", free_port(), *options)

    settings = " ".join(as_options(ONE_BACKBONE | {"alone": 0, "head.balance": True})[1::2])
    config = f"out='{tmp_path / 'run'}' sites=2 set='{settings}'"
    result = subprocess.run(
        [PROGRAMS / "flwr", "run", APP, "ours", "--stream", "--run-config", config],
        env=environment,
        capture_output=True,
        text=True,
        check=False,
        timeout=900,
    )

    assert (tmp_path / "run" / "metrics.json").exists(), result.stdout + result.stderr
    account = json.loads((tmp_path / "run" / "metrics.json").read_text())["federation"]
    assert (account["mode"], account["training"], account["absences"]) == ("masked", ["a", "b"], [])
    assert fedflock.evaluate(tmp_path / "run", deployment.data / "c").accuracy > 0.9
