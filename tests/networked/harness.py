"""Real federations on loopback, with every site a process of its own."""

import json
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from scenes import write_objects
from synthetic import BACKBONES, COMMAND, HEAD, as_options, write_images
from wearables import write_table

import fedflock
from fedflock.runs import networked

SITES = ("a", "b", "c")
ONE_BACKBONE = HEAD | {"head.backbones": BACKBONES[1:], "folds": 1, "search.method": "none"}
COLUMNS = {"data.label_column": "Mood", "data.subject_column": "Who"}
PATIENCE = 120
"""Seconds after which a test counts as hung."""


def write_sites(root, *, people=5, each=4):
    """`<site>/<label>/<person>/image`, with ids that no other site has."""
    for seed, site in enumerate(SITES):
        write_images(root / site, people=people, each=each, seed=seed)
        for folder in list((root / site).glob("*/p*")):
            folder.rename(folder.with_name(f"patient{site}{folder.name}"))
    return root


def write_scene_sites(root, write=write_objects):
    write(root, images=54, sites=len(SITES))
    for number, site in enumerate(SITES):
        (root / f"site{number}").rename(root / site)
        shutil.copy(root / "classes.txt", root / site)
    return root


def write_tables(root):
    """A table for each site, and `all.csv`, which names each row's site."""
    rows = []
    for seed, site in enumerate(SITES):
        header, *own = write_table(root / f"{site}.csv", 5, seed=seed).read_text().splitlines()
        rows += (f"{row},{site}" for row in own)
    (root / "all.csv").write_text("\n".join([f"{header},Where", *rows]))
    return root


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition):
    until = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < until, "The condition never came true."
        time.sleep(0.02)
    return result


def program(quirk):
    """A `quirk` is the name of a function in quirky.py."""
    return [sys.executable, Path(__file__).with_name("quirky.py"), quirk] if quirk else COMMAND


class Deployment(ExitStack):
    """Ends whatever it started."""

    def __init__(self, root, data):
        super().__init__()
        self.root, self.data, self.address = root, data, f"127.0.0.1:{free_port()}"
        self.folder = root / "federation"
        self.coordinator = self.folder / "coordinator"
        networked.init(self.folder, address=self.address, sites=SITES)

    def start(self, name, command, **keywords):
        log = self.enter_context((self.root / f"{name}.log").open("a"))
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, **keywords)
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def join(self, site, *options, quirk=None, data=None):
        models = f"policy.models={','.join(BACKBONES)}"
        arguments = [self.folder / site, data or self.data / site, "--set", models, *options]
        return self.start(site, [*program(quirk), "join", *arguments])

    def serve(self, out, settings, **options):
        settings = {"federation.wait": PATIENCE, "federation.deadline": PATIENCE} | settings
        return fedflock.serve(self.coordinator, out, set=settings, **options)

    def start_serving(self, out, settings, quirk=None):
        arguments = ["serve", self.coordinator, "--out", out, *as_options(settings)]
        return self.start("serve", [*program(quirk), *arguments])

    def log(self, name):
        return (self.root / f"{name}.log").read_text()

    def audit(self, site):
        file = self.folder / site / "audit.jsonl"
        lines = file.read_text().splitlines(keepends=True) if file.exists() else []
        return [json.loads(line) for line in lines if line.endswith("\n")]


def absences(metrics):
    return {(each.site, each.reason) for each in metrics.federation.absences}
