"""Hyperparameter search: swarms and Optuna's own methods, each as an Optuna sampler."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fedflock.search.registry import SAMPLERS, sampler

__all__ = ["SAMPLERS", "sampler"]


def __getattr__(name: str) -> Any:
    """On first use: a site reads settings but never searches, and Optuna takes 11 MB."""
    if name not in __all__:
        raise AttributeError(f"module 'fedflock.search' has no attribute {name!r}")
    return getattr(import_module("fedflock.search.registry"), name)
