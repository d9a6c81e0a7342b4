"""The run folder. `settings.toml` is written first and `metrics.json` last, each atomically."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from fedflock.checkpoints import Checkpoint, Checkpoints
from fedflock.errors import FedflockError
from fedflock.files import PARTIAL_SUFFIX, write_atomically
from fedflock.inference.model import MODEL_FILE
from fedflock.runs.metrics import Metrics
from fedflock.settings import Settings, resolve, to_toml
from fedflock.settings.sources import first_conflict, given_values

FORMAT = 1
_STATE = "state"
# None changes what a run computes once its plan is made.
_FREE_ON_RESUME = (
    *("workers", "budget"),
    *("federation.deadline", "federation.wait", "federation.quorum", "federation.reply_megabytes"),
)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.settings_file = path / "settings.toml"
        self.metrics_file = path / "metrics.json"
        self.report_file = path / "report.html"
        self.model_file = path / MODEL_FILE
        self.checkpoints = Checkpoints(path / _STATE)

    @property
    def is_begun(self) -> bool:
        return self.settings_file.is_file() and (self.path / _STATE).is_dir()

    @property
    def is_finished(self) -> bool:
        return self.is_begun and self.metrics_file.is_file()

    def metrics(self) -> Metrics:
        try:
            stored = json.loads(self.metrics_file.read_bytes())
            if stored["format"] > FORMAT:
                raise FedflockError(f"{self.path} comes from a newer fedflock: upgrade to open it.")
            return TypeAdapter(Metrics).validate_python(stored)
        except (ValueError, KeyError, TypeError):
            raise FedflockError(
                f"{self.metrics_file} is damaged: restore it from a copy."
            ) from None

    def settings_for(self, asked: Settings, *, resume: bool) -> Settings:
        """What the run should use: `asked`, or on resuming the stored settings, if they agree."""
        if not self.is_begun:
            self._require_unused()
            return asked
        if not resume:
            advice = "" if self.is_finished else ", or add --resume to finish it"
            raise FedflockError(f"{self.path} already holds a run: choose another --out{advice}.")
        wanted = given_values(asked)
        free = {key: wanted[key] for key in _FREE_ON_RESUME if key in wanted}
        stored = resolve(self.settings_file, free)
        if conflict := first_conflict(stored, asked, free):
            raise FedflockError(
                f"The run in {self.path} has {conflict}: "
                "resume it as it was, or choose another --out."
            )
        return stored

    @contextmanager
    def held(self, settings: Settings, fingerprint: str, *, resume: bool) -> Iterator[None]:
        """Begin or take up the run, keeping other processes out.

        A new run that stops on the user's error before it has trained anything leaves nothing.
        """
        is_new_folder = not self.path.exists()
        (self.path / _STATE).mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / _STATE / "lock", timeout=0).acquire()
        except Timeout:
            raise FedflockError(
                f"Another process is working in {self.path}: wait for it."
            ) from None
        with lock:
            is_new = not self.is_begun
            if not is_new and not resume:  # Begun by another process since it was checked.
                raise FedflockError(f"{self.path} already holds a run: choose another --out.")
            self._begin(settings, fingerprint)
            try:
                yield
            except FedflockError:
                if is_new and not any((self.path / _STATE).glob("trial-*")):
                    self.settings_file.unlink()
                    shutil.rmtree(self.path if is_new_folder else self.path / _STATE, True)
                raise

    def finish(self, model: bytes, report: str, metrics: Metrics) -> None:
        write_atomically(self.model_file, model)
        write_atomically(self.report_file, report.encode(errors="replace"))
        write_atomically(self.metrics_file, json.dumps(metrics.model_dump(), indent=1).encode())
        self.checkpoints.discard("trial-*")

    def _begin(self, settings: Settings, fingerprint: str) -> None:
        for folder in (self.path, self.path / _STATE):
            for leftover in folder.glob(f".*{PARTIAL_SUFFIX}"):
                leftover.unlink()
        if not self.is_begun:
            self.checkpoints.save("data", Checkpoint({"fingerprint": fingerprint}, {}))
            write_atomically(self.settings_file, to_toml(settings).encode())
        self.require_same_data(fingerprint)

    def require_same_data(self, fingerprint: str) -> None:
        data = self.checkpoints.load("data") if self.is_begun else None
        if data and data.facts["fingerprint"] != fingerprint:
            raise FedflockError(
                f"The data has changed since the run in {self.path} began: "
                "restore it, or choose another --out."
            )

    def _require_unused(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise FedflockError(f"{self.path} is a file: give --out a new folder.")
        names = [entry.name for entry in self.path.iterdir()] if self.path.exists() else []
        # A run killed while beginning leaves only its state, with the lock in it.
        if (self.path / _STATE / "lock").exists():
            names.remove(_STATE)
        if any(not name.startswith(".") for name in names):
            raise FedflockError(f"{self.path} is not empty: give --out a new folder.")
