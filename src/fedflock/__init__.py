"""Self-tuning federated recognition. Each command is a function of the same name here."""

import os
import warnings
from importlib import import_module
from typing import TYPE_CHECKING, Any

from fedflock.errors import FedflockError

# These libraries read their switches on import, so this comes before any of them.
os.environ.update(
    ORT_DISABLE_TELEMETRY="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    FLWR_TELEMETRY_ENABLED="0",
    FLWR_DISABLE_UPDATE_CHECK="1",
)
# In a notebook, importing Optuna would ask for widgets, to draw bars that are never shown here.
warnings.filterwarnings("ignore", "IProgress not found")

if TYPE_CHECKING:
    from fedflock.comparison import compare
    from fedflock.inference.evaluation import evaluate
    from fedflock.inference.live import watch
    from fedflock.inference.model import load
    from fedflock.inference.prediction import predict
    from fedflock.inference.quantisation import quantise
    from fedflock.runs.demo import demo
    from fedflock.runs.inspection import inspect
    from fedflock.runs.local import train
    from fedflock.runs.networked import join, serve

# Imported on first use, so that `--help` and `predict` do not pay for training's libraries.
_HOMES = {
    "compare": "comparison",
    "join": "runs.networked",
    "serve": "runs.networked",
    "demo": "runs.demo",
    "evaluate": "inference.evaluation",
    "inspect": "runs.inspection",
    "load": "inference.model",
    "predict": "inference.prediction",
    "quantise": "inference.quantisation",
    "train": "runs.local",
    "watch": "inference.live",
}
__all__ = [
    "FedflockError",
    "compare",
    "demo",
    "evaluate",
    "inspect",
    "join",
    "load",
    "predict",
    "quantise",
    "serve",
    "train",
    "watch",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fedflock' has no attribute {name!r}")
    return getattr(import_module(f"fedflock.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
