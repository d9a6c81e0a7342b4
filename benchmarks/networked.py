"""Measure real federations, every party a process: the figures in docs/deployment.md. Linux only.

    python benchmarks/networked.py job FIVE_POSES      the default run, here and across three sites
    python benchmarks/networked.py memory FIVE_POSES   a site's memory over 100 rounds
    python benchmarks/networked.py lossy FIVE_POSES    across namespaces; needs root and iproute2
    python benchmarks/networked.py many                twenty sites
    python benchmarks/networked.py privacy FER2013_CSV accuracy against epsilon

FIVE_POSES is laid out as `<label>/<person>/image`.
"""

import argparse
import csv
import ctypes
import fcntl
import json
import os
import random
import select
import shutil
import socket
import statistics
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import datetime
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import fedflock
from fedflock.features.backbones import Pass, Tap, load_backbone
from fedflock.features.preprocessing import Preprocessing
from fedflock.federation.flower.superlink import SuperLink
from fedflock.federation.parties.address import Address
from fedflock.federation.parties.folders import CoordinatorFolder
from fedflock.federation.remote.post import Post
from fedflock.files import cache_folder
from fedflock.learners.head.requests import SumFeatures
from fedflock.progress import Progress
from fedflock.runs import networked
from fedflock.runs.design import plan_split
from fedflock.runs.folder import RunFolder
from fedflock.runs.networked.coordinator import greet
from fedflock.runs.networked.source import RemoteSites
from fedflock.settings import HeadSettings, Settings

FEDFLOCK = [sys.executable, "-m", "fedflock"]
DELAY, LOSS = 0.02, 0.002


class Bench(ExitStack):
    """A scratch folder, and processes that end with it."""

    def __init__(self) -> None:
        super().__init__()
        self.root = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.data, self.federation = self.root / "data", self.root / "federation"
        self.peaks: dict[str, int] = {}
        self.has_torch, self.shares_cache = False, False

    def start(self, command: Sequence[object], **environment: str) -> subprocess.Popen[bytes]:
        process = subprocess.Popen(
            list(map(str, command)),
            env=os.environ | environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self.callback(process.wait)
        self.callback(process.terminate)
        return process

    def cache(self, party: str) -> dict[str, str]:
        """A party's own cache: the backbones, and at first no features."""
        if self.shares_cache:
            return {}
        folder = self.root / "caches" / party / "fedflock"
        if not folder.exists():
            folder.mkdir(parents=True)
            for name in HeadSettings().backbones:
                shutil.copy(load_backbone(name, 112).path, folder)
        hub = os.environ.get("HF_HOME", str(cache_folder().parent / "huggingface"))
        return {"XDG_CACHE_HOME": str(folder.parent), "HF_HOME": hub}

    def deal_people(self, source: Path) -> list[str]:
        people = sorted({folder.name for folder in source.glob("*/*")})
        for folder in source.glob("*/*"):
            site = "abc"[people.index(folder.name) % 3]
            shutil.copytree(folder, self.data / site / folder.parent.name / folder.name)
        return list("abc")

    def draw_sites(self, count: int) -> list[str]:
        """Five people each, with a bright half that gives the label."""
        rng, sites = np.random.default_rng(0), [f"site{number:02}" for number in range(count)]
        for site, label, person, take in np.ndindex(count, 2, 5, 2):
            image = rng.integers(100, size=(32, 32, 3), dtype=np.uint8)
            image[16 * label : 16 * label + 16] += 100
            folder = self.data / sites[site] / ("top", "bottom")[label] / f"p{person}"
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / f"{take}.png")
        return sites

    def join(self, sites: list[str], host: str = "127.0.0.1", inside: str = "") -> list[Any]:
        shutil.rmtree(self.federation, ignore_errors=True)
        networked.init(self.federation, address=f"{host}:{free_port()}", sites=sites)
        processes = []
        for site in sites:
            data = next(self.data.glob(f"{site}.csv"), self.data / site)
            command = [*in_namespace(inside and inside + site), *FEDFLOCK, "join"]
            processes.append(
                self.start([*command, self.federation / site, data], **self.cache(site))
            )
            threading.Thread(target=self._watch, args=(site, processes[-1]), daemon=True).start()
        return processes

    def run(self, command: Sequence[object], out: str, inside: str = "") -> dict[str, Any]:
        started = time.monotonic()
        whole = [*in_namespace(inside), *FEDFLOCK, *command, "--out", self.root / out]
        environment = os.environ | self.cache(str(command[0]))
        subprocess.run(list(map(str, whole)), env=environment, check=True)
        metrics = json.loads((self.root / out / "metrics.json").read_text())
        return metrics | {"seconds": time.monotonic() - started}

    def serve(self, out: str, settings: Sequence[str] = (), inside: str = "") -> dict[str, Any]:
        options = [part for setting in settings for part in ("--set", setting)]
        return self.run(["serve", self.federation / "coordinator", *options], out, inside)

    def seconds_between(self, site: str, request: str) -> float:
        lines = (self.federation / site / "audit.jsonl").read_text().splitlines()
        entries = [entry for entry in map(json.loads, lines) if entry.get("request") == request]
        return median_gap([datetime.fromisoformat(each["time"]).timestamp() for each in entries])

    def _watch(self, site: str, process: subprocess.Popen[bytes]) -> None:
        while megabytes := memory_of(process.pid, "VmHWM"):
            self.peaks[site] = max(megabytes, self.peaks.get(site, 0))
            self.has_torch |= "libtorch" in read_if_there(f"/proc/{process.pid}/maps")
            time.sleep(0.2)


def job(bench: Bench, source: Path) -> None:
    sites = bench.deal_people(source)
    for features in ("computed", "cached"):
        train = ["train", bench.data, "--layout", "{site}/{label}/{subject}/*"]
        spent = [processor_seconds()]
        local = bench.run(train, f"local-{features}")
        spent.append(processor_seconds())
        processes = bench.join(sites)
        remote = bench.serve(f"remote-{features}")
        for process in processes:
            process.wait()
        print(f"Features {features}: local {summary(local)}; three sites {summary(remote)}")
        print(f"Processor seconds: {np.diff([*spent, processor_seconds()]).round(1)}")
    here, there = (
        fedflock.predict(bench.root / f"{run}-computed", source, quiet=True)
        for run in ("local", "remote")
    )
    same = sum(a.label == b.label for a, b in zip(here, there, strict=True))
    gap = max(abs(a.confidence - b.confidence) for a, b in zip(here, there, strict=True))
    print(f"Same label for {same} of {len(here)} images; confidences within {gap:.1e}")
    print(f"Sites' peak MB: {bench.peaks}; torch loaded: {bench.has_torch}")


def memory(bench: Bench, source: Path) -> None:
    sites, progress = bench.deal_people(source), Progress(quiet=True)
    process, home = bench.join(sites)[0], CoordinatorFolder(bench.federation / "coordinator")
    superlink = SuperLink(home, 2**28)
    bench.enter_context(superlink.serving(Address.parse(home.roster().address)))
    post, folder = Post(superlink, 600), RunFolder(bench.root)
    greetings = greet(post, post.wait_for(lambda ready: len(ready) == len(sites), 600))
    remote = RemoteSites(post, greetings, Settings(), folder, progress)
    plan = plan_split(remote.settings, remote.overview)
    federation = bench.enter_context(remote.open(remote.settings, plan))
    name = HeadSettings().backbones[-1]
    tap = Tap(source=Pass(backbone=name), layer=list(load_backbone(name, 112).layers)[-1])
    for round_ in range(1, 101):
        request = SumFeatures(
            preprocessing=Preprocessing(size=112), taps=(tap,), cells=(round_ % 5,)
        )
        size = federation.total(request)["gram"].size
        if round_ in (1, 10, 50, 100):
            now, peak = (memory_of(process.pid, field) for field in ("VmRSS", "VmHWM"))
            print(f"Round {round_}, of {size:,} values: {now} MB, peak {peak} MB")


def lossy(bench: Bench, source: Path) -> None:
    """The coordinator and each site get a namespace, joined by `relay` and to nothing else."""
    sites, prefix, devices = bench.deal_people(source), f"fedflock{os.getpid()}", {}
    for host, space in enumerate(("hub", *sites), 1):
        subprocess.run(["ip", "netns", "add", name := prefix + space], check=True)
        bench.callback(subprocess.run, ["ip", "netns", "delete", name], check=True)
        with ThreadPoolExecutor(1) as visitor:
            devices[host] = visitor.submit(open_tunnel, name).result()
        for command in (f"address add 10.77.0.{host}/24 dev wire", "link set wire txqlen 9999 up"):
            subprocess.run(["ip", "-netns", name, *command.split()], check=True)
    counts: Counter[str] = Counter()
    threading.Thread(target=relay, args=(devices, counts), daemon=True).start()
    bench.join(sites, "10.77.0.1", prefix)
    lighter = [f"head.backbones={HeadSettings().backbones[-1]}", "image.crop=portrait"]
    metrics = bench.serve("run", lighter, f"{prefix}hub")
    print(f"{2000 * DELAY:g} ms round trips, packets {dict(counts)}: {summary(metrics)}")


def open_tunnel(namespace: str) -> int:
    """Moves the calling thread into the namespace for good."""
    with Path("/run/netns", namespace).open() as handle:
        if ctypes.CDLL(None).setns(handle.fileno(), 0):
            raise OSError(f"Cannot enter {namespace}.")
    device = os.open("/dev/net/tun", os.O_RDWR)
    set_interface, bare_ip_packets = 0x400454CA, 0x1001
    fcntl.ioctl(device, set_interface, struct.pack("16sH22x", b"wire", bare_ip_packets))
    return device


def relay(devices: dict[int, int], counts: Counter[str]) -> None:
    """Delay and drop packets, as netem would; not every kernel has that."""
    queue: deque[tuple[float, int, bytes]] = deque()
    while True:
        wait = max(queue[0][0] - time.monotonic(), 0) if queue else None
        for device in select.select(list(devices.values()), [], [], wait)[0]:
            packet = os.read(device, 2048)
            if packet[0] >> 4 == 4 and (target := devices.get(packet[19])):
                counts["dropped" if (is_lost := random.random() < LOSS) else "carried"] += 1
                if not is_lost:
                    queue.append((time.monotonic() + DELAY, target, packet))
        while queue and queue[0][0] <= time.monotonic():
            os.write(*queue.popleft()[1:])


def many(bench: Bench, _: None) -> None:
    bench.join(sites := bench.draw_sites(20))
    metrics = bench.serve("run", [f"head.backbones={HeadSettings().backbones[0]}", "folds=1"])
    print(f"Twenty sites: {summary(metrics)}; largest site {max(bench.peaks.values())} MB")
    print(f"A small masked total takes {bench.seconds_between(sites[0], 'CountSamples'):.2f} s")


def privacy(bench: Bench, source: Path) -> None:
    """Half of the table, dealt to three sites. Without ids, each image counts as a person."""
    sites, bench.shares_cache = list("abc"), True
    bench.data.mkdir()
    for start, site in enumerate(sites):
        with source.open(newline="") as whole, (bench.data / f"{site}.csv").open("w") as part:
            rows = csv.reader(whole)
            csv.writer(part).writerows([next(rows), *islice(rows, 2 * start, None, 2 * len(sites))])
    common = [f"head.backbones={HeadSettings().backbones[-1]}", "alone=0"]
    for epsilon in ("none", 8, 2):
        processes = bench.join(sites)
        metrics = bench.serve(f"run-{epsilon}", [*common, f"privacy.epsilon={epsilon}"])
        for process in processes:
            process.wait()
        print(f"Epsilon {epsilon}: {summary(metrics)}; spent {metrics['federation']['privacy']}")


def summary(metrics: dict[str, Any]) -> str:
    cost, missed = metrics["cost"], (metrics["federation"] or {}).get("absences", [])
    return (
        f"{metrics['seconds']:.1f} s, accuracy {metrics['accuracy']:.2%}, "
        f"{cost['exchanges']} exchanges, {cost['bytes_from_sites'] / 1e6:.0f} MB from sites, "
        f"{len(missed)} absences"
    )


def processor_seconds() -> float:
    """Of the processes that have ended. Unlike the wall clock, it ignores a busy machine."""
    return os.times().children_user + os.times().children_system


def median_gap(times: Sequence[float]) -> float:
    return statistics.median(later - earlier for earlier, later in pairwise(times))


def in_namespace(name: str) -> list[str]:
    return ["ip", "netns", "exec", name] if name else []


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def memory_of(process: int, field: str) -> int:
    """In MB of a million bytes; 0 once the process has ended."""
    lines = read_if_there(f"/proc/{process}/status").splitlines()
    return sum(round(int(line.split()[1]) * 1024 / 1e6) for line in lines if line.startswith(field))


def read_if_there(path: str) -> str:
    try:
        return Path(path).read_text()
    except OSError:
        return ""


MEASURES = {
    "job": job,
    "memory": memory,
    "lossy": lossy,
    "many": many,
    "privacy": privacy,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measure", choices=MEASURES)
    parser.add_argument("data", nargs="?", type=Path)
    arguments = parser.parse_args()
    with Bench() as bench:
        MEASURES[arguments.measure](bench, arguments.data)
