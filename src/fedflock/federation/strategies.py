"""Strategies: the server's state and the sites' mean update -> the next state.

FedAvg (McMahan et al. 2017), FedProx (Li et al. 2020), FedAvgM (Hsu et al. 2019), and FedAdam and
FedYogi (Reddi et al. 2021, algorithm 2), and CAViaR after the FP-SFOA paper. They move trainable
weights only: batch normalisation's statistics are measured, not optimised.
"""

import math
from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, field_validator

from fedflock.arrays import Arrays, Floats
from fedflock.errors import unknown_name
from fedflock.records import Auto, Record, unless_auto

_BETA_2 = 0.99
_TAU = 1e-3
_LOG_TRUST = (-8.0, 3.0)
"""Limits that keep weighted updates within the range and precision of masked sums."""


class ServerSettings(Record):
    strategy: str = "fedavgm"
    learning_rate: Annotated[float, Field(gt=0)] | Auto = "auto"
    momentum: Annotated[float, Field(ge=0, lt=1)] | Auto = "auto"
    proximal: float = Field(0.01, ge=0)
    fraction: float = Field(1.0, gt=0, le=1)
    aggregate: Literal["mean", "median", "trimmed"] = "mean"
    trim: float = Field(0.2, gt=0, lt=0.5)
    memory: float = Field(0.25, ge=0, le=1)
    focus: float = Field(1.0, ge=0, le=20)

    @field_validator("strategy")
    @classmethod
    def _known(cls, name: str) -> str:
        if name.lower() not in STRATEGIES:
            raise unknown_name("strategy", name, STRATEGIES)
        return name.lower()

    def in_effect(self) -> dict[str, Any]:
        return self.model_dump(exclude=None if self.strategy == "caviar" else {"memory", "focus"})

    def asks_of_sites(self, state: Arrays) -> dict[str, float]:
        """FedProx's pull towards the server's weights; CAViaR's weighting by loss."""
        asked = {"pull": self.proximal if self.strategy == "fedprox" else 0.0}
        if self.strategy == "caviar" and "usual_loss" in state:
            asked |= {"focus": self.focus, "usual_loss": float(state["usual_loss"])}
        return asked


Strategy = Callable[[Arrays, Floats, ServerSettings], Arrays]
"""Returns a new state. The one given also has the round's `total_weight` and `mean_loss`."""


def fedavg(state: Arrays, update: Floats, settings: ServerSettings) -> Arrays:
    return {"weights": state["weights"] + unless_auto(settings.learning_rate, 1.0) * update}


def fedavgm(state: Arrays, update: Floats, settings: ServerSettings) -> Arrays:
    """With Nesterov's look-ahead."""
    momentum = unless_auto(settings.momentum, 0.5)
    velocity = momentum * state.get("velocity", 0.0) + update
    return fedavg(state, update + momentum * velocity, settings) | {"velocity": velocity}


def fedadam(state: Arrays, update: Floats, settings: ServerSettings) -> Arrays:
    scale = _BETA_2 * state.get("scale", _TAU**2) + (1 - _BETA_2) * update**2
    return _adaptive_step(state, update, scale, settings)


def fedyogi(state: Arrays, update: Floats, settings: ServerSettings) -> Arrays:
    scale = state.get("scale", _TAU**2)
    scale = scale - (1 - _BETA_2) * update**2 * np.sign(scale - update**2)
    return _adaptive_step(state, update, scale, settings)


def caviar(state: Arrays, update: Floats, settings: ServerSettings) -> Arrays:
    """Average this round's and the last round's site models, by samples x exp(-focus x loss).

    The last round's count `memory` times as much. With both at 0 this is FedAvg.
    """
    mean = weights = fedavg(state, update, settings)["weights"]
    # Sites weigh themselves against the usual loss. Undoing that makes rounds comparable.
    usual_loss = state.get("usual_loss", state["mean_loss"])
    log_weight = np.log(state["total_weight"]) - settings.focus * usual_loss
    if settings.memory and "last_mean" in state:
        odds = np.exp(log_weight - state["last_log_weight"]) / settings.memory
        weights = mean + float(1 / (1 + odds)) * (state["last_mean"] - mean)
    remembered = {"last_mean": mean, "last_log_weight": log_weight}
    return {"weights": weights, "usual_loss": state["mean_loss"], **remembered}


def trust(loss: float, usual_loss: float, focus: float) -> float:
    """What a site multiplies its weight by under CAViaR. It does so itself, so sums stay masked."""
    return math.exp(np.clip(focus * (usual_loss - loss), *_LOG_TRUST)) if focus else 1.0


def _adaptive_step(
    state: Arrays, update: Floats, scale: Floats, settings: ServerSettings
) -> Arrays:
    momentum, rate = unless_auto(settings.momentum, 0.9), unless_auto(settings.learning_rate, 0.01)
    velocity = momentum * state.get("velocity", 0.0) + (1 - momentum) * update
    weights = state["weights"] + rate * velocity / (np.sqrt(scale) + _TAU)
    return {"weights": weights, "velocity": velocity, "scale": scale}


STRATEGIES: dict[str, Strategy] = {
    "fedavg": fedavg,
    "fedprox": fedavg,  # The difference lies at the sites: see `asks_of_sites`.
    "fedavgm": fedavgm,
    "fedadam": fedadam,
    "fedyogi": fedyogi,
    "caviar": caviar,
}
"""Add an entry to make a strategy of your own available as `server.strategy`."""
