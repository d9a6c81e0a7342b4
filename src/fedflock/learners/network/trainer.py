"""One network under one set of settings, trained round by round from its checkpoint."""

import hashlib
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel

from fedflock.arrays import Arrays, Floats
from fedflock.checkpoints import Checkpoint
from fedflock.data.splits import Cells
from fedflock.features.preprocessing import Preprocessing
from fedflock.federation.rounds import run_round, sample_sites
from fedflock.learners.learner import CurvePoint, Deadline, Job
from fedflock.learners.network.models import Architecture, is_out_of_memory
from fedflock.learners.network.requests import MeasureStatistics, Score, Train
from fedflock.learners.network.schedules import rate_factor
from fedflock.learners.network.start import starting_weights
from fedflock.metrics.tally import accuracy, calibrate
from fedflock.progress import Advance
from fedflock.records import unless_auto
from fedflock.settings import Settings
from fedflock.settings.defaults import USUAL_RATES

_SAVE_EVERY_SECONDS = 5
_CURVE_POINTS = 12
_SAMPLES_FOR_STATISTICS = 1536
_PLATEAU_FACTOR = 0.5


@dataclass(frozen=True)
class Course:
    """What all trials of one search share."""

    job: Job
    preprocessing: Preprocessing
    mirror: tuple[int, ...] | None
    training: Cells
    validation: Cells
    label_counts: Floats
    rounds: int
    site: int | None = None
    """Train at this site alone. Validation still uses every site."""


class History(BaseModel):
    """All of a trial that outlasts its weights."""

    rounds: int = 0
    progress: float = 0
    images: int = 0
    curve: list[CurvePoint] = []
    losses: dict[int, float] = {}
    """The best so far, at each round where that was asked for."""
    best: float | None = None
    stale: int = 0
    plateau: float = 1
    failure: str = ""


class Trainer:
    def __init__(self, course: Course, settings: Settings) -> None:
        self.course, self.settings = course, settings
        network = settings.network
        size, _, channels = course.preprocessing.shape
        self.architecture = Architecture(
            model=network.model,
            width=unless_auto(network.width, 32),
            dense=network.dense,
            size=size,
            channels=channels,
            classes=len(course.label_counts),
        )
        identity = (network.model_dump(), settings.server.model_dump(), course.training)
        key = repr((*identity, course.validation, course.rounds, course.site))
        self._name = f"trial-{hashlib.sha256(key.encode()).hexdigest()[:16]}"
        self.history = History.model_validate(self._load().facts)

    def advance(self, rounds: int, deadline: Deadline, advance: Advance) -> float:
        """The best validation loss after `rounds` in all; infinite if the trial failed.

        If the rounds left will not fit before the deadline, the schedule is run through faster.
        """
        history, begun = self.history, self.history.rounds
        if rounds not in history.losses and not history.failure:
            try:
                self._train(rounds, deadline, advance)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                history.failure = "ran out of memory"
                self._save({})
        done_earlier = max((past for past in history.losses if past < rounds), default=0)
        advance(max(rounds - done_earlier - (history.rounds - begun), 0))
        return history.losses.get(rounds, math.inf)

    def best_model(self) -> Arrays:
        arrays = self._load().arrays
        return {name: arrays[f"best/{name}"] for name in ("weights", "statistics")}

    def drop_weights(self) -> None:
        self._save({})

    def score(self, model: Arrays, cells: Cells, temperature: float = 1.0) -> Score:
        """Exactly as the exported model computes."""
        fields = self._fields(precision="float32")
        return Score(**fields, cells=cells, temperature=temperature, arrays=model)

    def request(self, weights: Floats, until: float, most_steps: int | None = None) -> Train:
        """The next round, which takes the schedule as far as `until`."""
        network, history, counts = self.settings.network, self.history, self.course.label_counts
        optimiser = "adamw" if network.optimiser == "auto" else network.optimiser
        rate = history.plateau * unless_auto(network.learning_rate, USUAL_RATES[optimiser])
        start, end = (rate * rate_factor(network.schedule, at) for at in (history.progress, until))
        class_weights = np.maximum(counts, 1) ** -network.balance
        class_weights *= counts.sum() / (class_weights @ counts)
        return Train(
            **self._fields(),
            cells=self.course.training,
            seed=(self.settings.seed, history.rounds),
            epochs=unless_auto(network.local_epochs, 1.0),
            batch_size=unless_auto(network.batch_size, 32),
            optimiser=optimiser,
            rates=(start, end),
            momentum=network.momentum,
            weight_decay=network.weight_decay,
            dropout=network.dropout,
            augment=network.augment,
            turn_only=network.turn_only,
            label_smoothing=network.label_smoothing,
            pull=self.settings.server.pull,
            most_steps=most_steps,
            arrays={"weights": weights, "class_weights": class_weights.astype(np.float32)},
        )

    def first_weights(self) -> Floats:
        return starting_weights(
            self.course.job, self.architecture, self.settings.network.pretrained
        )

    def _train(self, rounds: int, deadline: Deadline, advance: Advance) -> None:
        history, course = self.history, self.course
        arrays = self._load().arrays or {"weights": self.first_weights()}
        best = {name: value for name, value in arrays.items() if name.startswith("best/")}
        state = {name: value for name, value in arrays.items() if name not in best}
        saved, seconds_per_round = time.monotonic(), 0.0
        while history.rounds < rounds and history.progress < 1:
            started = time.monotonic()
            left = float(course.rounds - history.rounds)
            if seconds_per_round:
                left = max(1, min(left, deadline.left() / seconds_per_round))
            until = history.progress + (1 - history.progress) / left if left >= 2 else 1.0
            request = self.request(state["weights"], until)
            state, total = run_round(
                course.job.federation, state, request, self.settings.server, self._participants()
            )
            history.rounds, history.progress = history.rounds + 1, until
            history.images += int(total["images"])
            loss = float(total["loss"] / max(total["samples"], 1))
            if not (math.isfinite(loss) and np.isfinite(state["weights"]).all()):
                history.failure = "diverged"
            elif history.rounds == rounds or until == 1 or self._is_due():
                best |= self._validate(state["weights"], loss)
            if history.failure:
                return self._save({})
            seconds = time.monotonic() - started
            seconds_per_round += (seconds - seconds_per_round) * (0.3 if seconds_per_round else 1)
            advance(1)
            if time.monotonic() - saved > _SAVE_EVERY_SECONDS:
                self._save(state | best)
                saved = time.monotonic()
        assert history.best is not None
        history.losses[rounds] = history.best
        return self._save(best if history.progress == 1 else state | best)

    def _participants(self) -> Sequence[int] | None:
        if self.course.site is not None:
            return [self.course.site]
        if (fraction := self.settings.server.fraction) == 1:
            return None
        sites = range(len(self.course.job.federation.names))
        return sample_sites(sites, fraction, (self.settings.seed, self.history.rounds))

    def _is_due(self) -> bool:
        network = self.settings.network
        if network.patience or network.schedule == "plateau":
            return True
        return self.history.rounds % max(round(self.course.rounds / _CURVE_POINTS), 3) == 0

    def _validate(self, weights: Floats, training_loss: float) -> Arrays:
        """Note the result, react to a plateau, and return the model if it is the best so far."""
        history, course, network = self.history, self.course, self.settings.network
        federation, fields = course.job.federation, self._fields(mirror=None)
        sites = 1 if course.site is None else len(federation.names)
        measure = MeasureStatistics(
            **fields,
            cells=course.training,
            seed=(self.settings.seed, history.rounds),
            share=min(_SAMPLES_FOR_STATISTICS * sites / course.label_counts.sum(), 1),
            arrays={"weights": weights},
        )
        measured = federation.total(measure, None if course.site is None else [course.site])
        statistics = measured["statistics"] / max(measured["samples"], 1)
        model = {"weights": weights, "statistics": statistics}
        scores = federation.total(Score(**fields, cells=course.validation, arrays=model))
        if not np.isfinite(scores["log_losses"]).all():
            history.failure = "diverged"
            return {}
        point = CurvePoint(
            round=history.rounds,
            training_loss=training_loss,
            validation_loss=calibrate(scores)[1],
            validation_accuracy=accuracy(scores),
        )
        history.curve.append(point)
        loss = point.validation_loss
        if self.settings.search.objective == "error":
            loss = 1 - point.validation_accuracy + 1e-4 * loss  # The loss only breaks ties.
        if history.best is None or loss < history.best:
            history.best, history.stale = loss, 0
            return {f"best/{name}": value for name, value in model.items()}
        history.stale += 1
        if network.schedule == "plateau" and history.stale % network.plateau_patience == 0:
            history.plateau *= _PLATEAU_FACTOR
        if history.stale == network.patience:
            history.progress = 1
        return {}

    def _fields(self, **changes: Any) -> dict[str, Any]:
        return {
            "architecture": self.architecture,
            "preprocessing": self.course.preprocessing,
            "precision": self.settings.network.precision,
            "mirror": self.course.mirror,
        } | changes

    def _load(self) -> Checkpoint:
        return self.course.job.checkpoints.load(self._name) or Checkpoint({}, {})

    def _save(self, arrays: Arrays) -> None:
        self.course.job.checkpoints.save(self._name, Checkpoint(self.history.model_dump(), arrays))
