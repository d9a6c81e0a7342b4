"""The comparison's folder: `comparison.json`, a run folder for each cell, and the results."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from pydantic import Field

from fedflock.errors import FedflockError
from fedflock.files import write_atomically
from fedflock.records import Record
from fedflock.runs.folder import RunFolder
from fedflock.settings import Settings, with_values
from fedflock.settings.sources import first_conflict

FORMAT = 1


class Study(Record):
    """What `comparison.json` holds: all that is needed to resume."""

    format: Literal[1] = 1
    methods: list[str] = Field(min_length=1)
    seeds: list[int]
    fingerprint: str
    settings: Settings


class ComparisonFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.report_file = path / "report.html"
        self._study_file = path / "comparison.json"
        self._runs = path / "runs"

    def run(self, name: str, seed: int) -> RunFolder:
        return RunFolder(self._runs / name / f"seed-{seed}")

    def earlier_study(self, *, resume: bool) -> Study | None:
        """None if the folder is free for a new comparison."""
        if not self._study_file.is_file():
            if self.path.exists() and not self.path.is_dir():
                raise FedflockError(f"{self.path} is a file: give --out a new folder.")
            if any(self.path.glob("[!.]*")):
                raise FedflockError(f"{self.path} is not empty: give --out a new folder.")
            return None
        if not resume:
            raise FedflockError(
                f"{self.path} already holds a comparison: choose another --out, "
                "or add --resume to finish or extend it."
            )
        try:
            stored = json.loads(self._study_file.read_bytes())
            if stored["format"] > FORMAT:
                raise FedflockError(f"{self.path} comes from a newer fedflock: upgrade to open it.")
            return Study.model_validate(stored)
        except (ValueError, KeyError, TypeError):
            raise FedflockError(f"{self._study_file} is damaged: restore it from a copy.") from None

    def resumed_settings(self, earlier: Study, asked: Settings, methods: list[str]) -> Settings:
        """The stored settings, provided that nothing asked for would change a finished run."""
        advice = "resume it as it was, or choose another --out."
        if methods and methods[0] != earlier.methods[0]:
            raise FedflockError(
                f"The baselines in {self.path} follow its first method, {earlier.methods[0]}, "
                f"not {methods[0]}: {advice}"
            )
        if conflict := first_conflict(earlier.settings, asked, ["workers"]):
            raise FedflockError(f"The comparison in {self.path} has {conflict}: {advice}")
        return with_values(earlier.settings, {"workers": asked.workers})

    @contextmanager
    def held(self, study: Study, earlier: Study | None) -> Iterator[None]:
        """Keep other processes out. An error before anything is trained leaves nothing behind."""
        if earlier and earlier.fingerprint != study.fingerprint:
            raise FedflockError(
                f"The data has changed since the comparison in {self.path} began: "
                "restore it, or choose another --out."
            )
        is_new_folder = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock", timeout=0).acquire()
        except Timeout:
            raise FedflockError(
                f"Another process is working in {self.path}: wait for it."
            ) from None
        with lock:
            if not earlier:  # Another process may have begun one while the data was read.
                self.earlier_study(resume=False)
            write_atomically(self._study_file, json.dumps(study.model_dump(), indent=1).encode())
            try:
                yield
            except FedflockError:
                if not earlier and not any(self._runs.glob("*/*")):
                    shutil.rmtree(self.path if is_new_folder else self._runs, ignore_errors=True)
                    self._study_file.unlink(missing_ok=True)
                raise

    def finish(self, tables: dict[str, str], report: str) -> None:
        for name, table in tables.items():
            write_atomically(self.path / name, table.encode())
        write_atomically(self.report_file, report.encode())
