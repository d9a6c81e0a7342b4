"""One model under one set of settings, trained round by round from its checkpoint."""

import hashlib
import math
import time
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from fedflock.arrays import Arrays, Floats
from fedflock.checkpoints import Checkpoint
from fedflock.federation.rounds import run_round, sample_sites
from fedflock.federation.seam import Request
from fedflock.learners.gradient.blueprint import is_out_of_memory
from fedflock.learners.gradient.schedules import rate_factor
from fedflock.learners.gradient.trainee import Course
from fedflock.learners.learner import CurvePoint, Deadline
from fedflock.progress import Advance
from fedflock.records import unless_auto
from fedflock.settings import Settings
from fedflock.settings.defaults import USUAL_RATES

_SAVE_EVERY_SECONDS = 5
_CURVE_POINTS = 12
_PLATEAU_FACTOR = 0.5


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
        self.trainee = course.trainee(course, settings)
        identity = (settings.network.model_dump(), settings.server.in_effect(), course.training)
        key = repr((*identity, course.validation, course.rounds, course.site))
        self._name = f"trial-{course.stage}{hashlib.sha256(key.encode()).hexdigest()[:16]}"
        self.history = History.model_validate(self._load().facts)

    def advance(self, rounds: int, deadline: Deadline, advance: Advance) -> float:
        """The best validation loss after `rounds` in all; infinite if the trial failed.

        If the rounds left will not fit before the deadline, the schedule is run through faster.
        """
        history, begun = self.history, self.history.progress
        if rounds not in history.losses and not history.failure:
            try:
                self._train(rounds, deadline, advance)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                history.failure = "ran out of memory"
                self._save({})
        done_earlier = max((past for past in history.losses if past < rounds), default=0)
        advance(max(rounds - done_earlier - (history.progress - begun) * self.course.rounds, 0))
        return history.losses.get(rounds, math.inf)

    def best_model(self) -> Arrays:
        arrays = self._load().arrays
        return {key.removeprefix("best/"): arrays[key] for key in arrays if "best/" in key}

    def drop_weights(self) -> None:
        self._save({})

    def request(self, state: Arrays, until: float, most_steps: int | None = None) -> Request:
        """The next round, which takes the schedule as far as `until`."""
        network, server, history = self.settings.network, self.settings.server, self.history
        optimiser = "adamw" if network.optimiser == "auto" else network.optimiser
        rate = history.plateau * unless_auto(network.learning_rate, USUAL_RATES[optimiser])
        start, end = (rate * rate_factor(network.schedule, at) for at in (history.progress, until))
        steps = {
            "cells": self.course.training,
            "precision": network.precision,
            "seed": (self.settings.seed, history.rounds),
            "epochs": unless_auto(network.local_epochs, 1.0),
            "batch_size": unless_auto(network.batch_size, 32),
            "optimiser": optimiser,
            "rates": (0, 0) if most_steps else (start, end),  # An update from a few images tells.
            "momentum": network.momentum,
            "weight_decay": network.weight_decay,
            "dropout": network.dropout,
            "most_steps": most_steps,
        }
        return self.trainee.request(state["weights"], steps | server.asks_of_sites(state))

    def _train(self, rounds: int, deadline: Deadline, advance: Advance) -> None:
        history, course = self.history, self.course
        arrays = self._load().arrays or {"weights": self.trainee.first_weights()}
        best = {name: value for name, value in arrays.items() if name.startswith("best/")}
        state = {name: value for name, value in arrays.items() if name not in best}
        saved, seconds_per_round = time.monotonic(), 0.0
        while history.rounds < rounds and history.progress < 1:
            started = time.monotonic()
            left = float(course.rounds - history.rounds)
            if seconds_per_round:
                left = max(1, min(left, deadline.left() / seconds_per_round))
            until = history.progress + (1 - history.progress) / left if left >= 2 else 1.0
            request = self.request(state, until)
            state, total = run_round(
                course.job.federation, state, request, self.settings.server, self._participants()
            )
            advance((until - history.progress) * course.rounds)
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
        history, network = self.history, self.settings.network
        seed = self.settings.seed, history.rounds
        model, loss, accuracy, error = self.trainee.validate(weights, seed)
        if not math.isfinite(loss):
            history.failure = "diverged"
            return {}
        point = CurvePoint(
            round=history.rounds,
            training_loss=training_loss,
            validation_loss=loss,
            validation_accuracy=accuracy,
        )
        history.curve.append(point)
        if self.settings.search.objective == "error":
            loss = (1 - accuracy if error is None else error) + 1e-4 * loss  # Loss breaks ties.
        if history.best is None or loss < history.best:
            history.best, history.stale = loss, 0
            return {f"best/{name}": value for name, value in model.items()}
        history.stale += 1
        if network.schedule == "plateau" and history.stale % network.plateau_patience == 0:
            history.plateau *= _PLATEAU_FACTOR
        if history.stale == network.patience:
            history.progress = 1
        return {}

    def _load(self) -> Checkpoint:
        return self.course.job.checkpoints.load(self._name) or Checkpoint({}, {})

    def _save(self, arrays: Arrays) -> None:
        self.course.job.checkpoints.save(self._name, Checkpoint(self.history.model_dump(), arrays))
