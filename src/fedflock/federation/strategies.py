"""Strategies: the server's state and the sites' mean update -> the next state.

FedAvg (McMahan et al. 2017), FedProx (Li et al. 2020), FedAvgM (Hsu et al. 2019), and FedAdam and
FedYogi (Reddi et al. 2021, algorithm 2). They move trainable weights only: batch normalisation's
statistics are measured, not optimised.
"""

from collections.abc import Callable
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, field_validator

from fedflock.arrays import Arrays, Floats
from fedflock.errors import unknown_name
from fedflock.records import Auto, Record, unless_auto

_BETA_2 = 0.99
_TAU = 1e-3


class ServerSettings(Record):
    strategy: str = "fedavgm"
    learning_rate: Annotated[float, Field(gt=0)] | Auto = "auto"
    momentum: Annotated[float, Field(ge=0, lt=1)] | Auto = "auto"
    proximal: float = Field(0.01, ge=0)
    fraction: float = Field(1.0, gt=0, le=1)
    aggregate: Literal["mean", "median", "trimmed"] = "mean"
    trim: float = Field(0.2, gt=0, lt=0.5)

    @field_validator("strategy")
    @classmethod
    def _known(cls, name: str) -> str:
        if name.lower() not in STRATEGIES:
            raise unknown_name("strategy", name, STRATEGIES)
        return name.lower()

    @property
    def pull(self) -> float:
        """How hard sites pull their weights towards the server's: FedProx's mu."""
        return self.proximal if self.strategy == "fedprox" else 0.0


Strategy = Callable[[Arrays, Floats, ServerSettings], Arrays]
"""Takes a state that holds at least `weights`, and returns a new one."""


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


def _adaptive_step(
    state: Arrays, update: Floats, scale: Floats, settings: ServerSettings
) -> Arrays:
    momentum, rate = unless_auto(settings.momentum, 0.9), unless_auto(settings.learning_rate, 0.01)
    velocity = momentum * state.get("velocity", 0.0) + (1 - momentum) * update
    weights = state["weights"] + rate * velocity / (np.sqrt(scale) + _TAU)
    return {"weights": weights, "velocity": velocity, "scale": scale}


STRATEGIES: dict[str, Strategy] = {
    "fedavg": fedavg,
    "fedprox": fedavg,  # The difference lies at the sites: see `ServerSettings.pull`.
    "fedavgm": fedavgm,
    "fedadam": fedadam,
    "fedyogi": fedyogi,
}
"""Add an entry to make a strategy of your own available as `server.strategy`."""
