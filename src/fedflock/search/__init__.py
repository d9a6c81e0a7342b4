"""Hyperparameter search: swarms and Optuna's own methods, each as an Optuna sampler."""

from fedflock.search.registry import SAMPLERS, sampler

__all__ = ["SAMPLERS", "sampler"]
