"""The options that `train`, `serve` and `compare` share, as the settings that they stand for."""

import os
from collections.abc import Mapping
from typing import Any

from fedflock.settings import Settings, resolve

SETTING_OF = {
    "sites": "sites",
    "seed": "seed",
    "search": "search.method",
    "trials": "search.trials",
    "budget": "budget",
    "split": "split",
    "folds": "folds",
    "layout": "data.layout",
    "init": "init",
    "device": "device",
}


def settings_from(arguments: Mapping[str, Any]) -> Settings:
    """From a command's arguments by name: its `recipe`, then its `set`, then its options."""
    options = {key: arguments.get(name) for name, key in SETTING_OF.items()}
    options["init"] = options["init"] and os.fspath(options["init"])
    return resolve(arguments["recipe"], arguments["set"], options)
