"""Three real nodes on loopback, fedflock's and then stock Flower's: round time and memory."""

import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from networked import Bench, free_port, median_gap

PROGRAMS = Path(sys.executable).parent
APP = Path(__file__).parent / "peer" / "deployed"


@dataclass
class Cost:
    """Memory is the peak over one node's processes together, in MB."""

    seconds_per_round: float = 0
    resident: float = 0
    proportional: float = 0
    """Each shared page is divided among the processes that map it."""


def our_cost(settings: list[str], request: str) -> Cost:
    """A round is timed between one site's answers to `request`."""
    with Bench() as bench:
        sites = bench.draw_sites(3)
        with _watching(bench.join(sites)[0].pid) as cost:
            bench.serve("run", settings)
        cost.seconds_per_round = bench.seconds_between(sites[0], request)
    return cost


def stock_cost(run_config: str) -> Cost:
    """Without TLS, authentication or masking, all of which fedflock's rounds include."""
    with Bench() as bench:
        port = free_port()
        (bench.root / "config.toml").write_text(
            f"[superlink.stock]\naddress = '127.0.0.1:{port}'\ninsecure = true\n"
        )
        environment = {
            "PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}",
            "FLWR_HOME": str(bench.root),
        }
        options = ["--insecure", "--host", "127.0.0.1", "--port"]
        bench.start([PROGRAMS / "flower-superlink", *options, port], **environment)
        _wait_for(port)
        node = [PROGRAMS / "flower-supernode", "--superlink", f"127.0.0.1:{port}", *options]
        nodes = [bench.start([*node, free_port()], **environment) for _ in range(3)]
        command = [PROGRAMS / "flwr", "run", APP, "stock", "--stream", "-c", run_config]
        with _watching(nodes[0].pid) as cost:
            log = subprocess.check_output(command, env=os.environ | environment, text=True)
    times = [float(line.split()[1]) for line in log.splitlines() if line.startswith("ROUND")]
    if log.count("3 results and 0 failures") != len(times) - 1:
        sys.exit(f"Flower's nodes failed:\n{log}")
    cost.seconds_per_round = median_gap(times[1:])  # The first includes waiting for the nodes.
    return cost


@contextmanager
def _watching(pid: int) -> Iterator[Cost]:
    cost, node, done = Cost(), psutil.Process(pid), threading.Event()

    def watch() -> None:
        while not done.wait(0.1):
            with suppress(psutil.Error):  # A process ended while being read.
                sizes = [each.memory_full_info() for each in (node, *node.children(recursive=True))]
                cost.resident = max(cost.resident, sum(size.rss for size in sizes) / 1e6)
                cost.proportional = max(cost.proportional, sum(size.pss for size in sizes) / 1e6)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield cost
    finally:
        done.set()


def _wait_for(port: int) -> None:
    for _ in range(600):
        with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.1)
    sys.exit("Flower's SuperLink did not start.")
