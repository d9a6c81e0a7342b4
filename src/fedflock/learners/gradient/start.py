"""Weights as a finished run stores them, and as a later run's `--init` takes them up."""

import numpy as np
import torch
from torch import nn

from fedflock.arrays import Arrays
from fedflock.checkpoints import Checkpoint
from fedflock.errors import FedflockError


def named_weights(model: nn.Module) -> Arrays:
    """By PyTorch's names, so that a stored model does not depend on the flat vector's order."""
    return {name: np.array(value.numpy()) for name, value in model.state_dict().items()}


def take_over(model: nn.Module, earlier: Checkpoint, labels: list[str]) -> None:
    """Labels are matched by name; a new one keeps its fresh row of the model's `classifier`."""
    earlier_labels = earlier.facts["labels"]
    kept = [place for place, label in enumerate(labels) if label in earlier_labels]
    sources = [earlier_labels.index(labels[place]) for place in kept]
    for name, value in model.state_dict().items():
        stored = earlier.arrays.get(name)
        if stored is not None and name.startswith("classifier."):
            value[kept] = torch.tensor(stored[sources])
        elif stored is not None and stored.shape == tuple(value.shape):
            value.copy_(torch.tensor(stored))
        else:
            raise FedflockError(
                "The run given to --init has a network of another shape: "
                f"leave {', '.join(earlier.facts['settings'])} as they were."
            )
