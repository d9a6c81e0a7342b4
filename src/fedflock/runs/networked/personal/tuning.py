"""How a site fine-tunes the federation's network on its own samples."""

from typing import Any

from fedflock.data.splits import Cells

STEPS = 100
_MOST_EPOCHS = 20


def brief_steps(cells: Cells, samples: int, batch_size: int, rate: float) -> dict[str, Any]:
    """The fields of a `LocalSteps` that do not depend on the network."""
    return {
        "cells": cells,
        "seed": (0,),
        "epochs": min(STEPS * batch_size / samples, _MOST_EPOCHS),
        "batch_size": batch_size,
        "optimiser": "adamw",
        "rates": (rate, 0),
        "momentum": 0.9,
        "weight_decay": 0,
        "dropout": 0,
        "pull": 0,
    }
