"""The weights that training starts from: fresh, pretrained, or an earlier run's."""

import numpy as np
import torch

from fedflock.arrays import Arrays, Floats
from fedflock.checkpoints import Checkpoint
from fedflock.errors import FedflockError
from fedflock.learners.gradient.replica import Replica
from fedflock.learners.learner import Job
from fedflock.learners.network.models import Architecture, Classifier, build


def starting_weights(job: Job, shape: Architecture, pretrained: bool) -> Floats:
    model = build(shape, seed=job.settings.seed, pretrained=pretrained and not job.start)
    if job.start:
        _take_over(model, job.start, job.overview.labels)
    return Replica(model).flat_weights()


def trained_model(shape: Architecture, arrays: Arrays) -> Classifier:
    Replica(model := build(shape)).load(arrays)
    return model.eval()


def named_weights(model: Classifier) -> Arrays:
    """By PyTorch's names, so that a stored model does not depend on the flat vector's order."""
    return {name: np.array(value.numpy()) for name, value in model.state_dict().items()}


def _take_over(model: Classifier, earlier: Checkpoint, labels: list[str]) -> None:
    """Labels are matched by name; a new one keeps its fresh row of the classifier."""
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
                "leave network.model, network.width, network.dense and image.size as they were."
            )
