"""What a site computes for an image classifier."""

from typing import ClassVar

import numpy as np
import torch
from pydantic import Field
from torch.nn import functional

from fedflock.arrays import Arrays, Integers
from fedflock.features.preprocessing import Preprocessing
from fedflock.learners.gradient.replica import Replica
from fedflock.learners.gradient.statistics import SumStatistics
from fedflock.learners.gradient.steps import LocalSteps, ModelRequest, split_evenly
from fedflock.learners.network.augmentation import augment
from fedflock.learners.network.models import Architecture
from fedflock.learners.network.predictor import Predictor
from fedflock.learners.site import ImageSite

_MOST_WEIGHTS_FORKED = 500_000
"""Larger networks spend their time in kernels, which threads run side by side."""
_PIXELS_WORTH_CONVERTING = 32 * 16 * 16
_PIXELS_PER_BATCH = 128 * 48 * 48
"""For passes without gradients: what keeps the activations in the processor's cache."""


class _NetworkRequest(ModelRequest):
    architecture: Architecture
    preprocessing: Preprocessing
    mirror: tuple[int, ...] | None

    def fork_key(self, site: ImageSite) -> Preprocessing | None:
        is_small = len(self.arrays["weights"]) <= _MOST_WEIGHTS_FORKED
        # PyTorch's own threads, for a second core or for any accelerator, do not survive a fork.
        is_plain = site.threads == 1 and not torch.accelerator.device_count()
        return self.preprocessing if is_small and is_plain else None

    def pixels(self, site: ImageSite, rows: Integers) -> torch.Tensor:
        return torch.from_numpy(site.store.view(self.preprocessing).pixels[rows]).to(site.device)

    def images(self, site: ImageSite, rows: Integers) -> torch.Tensor:
        # Batch normalisation needs two values a channel, and a deep map may have one cell.
        rows = rows if len(rows) > 1 else rows.repeat(2)
        return self.pixels(site, rows).permute(0, 3, 1, 2).float()

    def is_heavy(self, site: ImageSite) -> bool:
        return len(site.rows) * self.architecture.size**2 >= _PIXELS_WORTH_CONVERTING

    def in_batches(self, rows: Integers) -> list[Integers]:
        return split_evenly(rows, max(_PIXELS_PER_BATCH // self.architecture.size**2, 16))


class Train(_NetworkRequest, LocalSteps):
    """Also carries `class_weights`."""

    augment: float
    turn_only: bool = False
    label_smoothing: float

    def loss(
        self, site: ImageSite, replica: Replica, rows: Integers, rng: np.random.Generator
    ) -> torch.Tensor:
        images = self.images(site, rows)
        labels = np.resize(site.labels[rows], len(images))
        images, labels = augment(
            images, labels, self.augment, self.mirror, rng, turn_only=self.turn_only
        )
        with self.autocast(site):
            logits = replica.model(images)
        targets = torch.from_numpy(labels).to(site.device)
        losses = functional.cross_entropy(
            logits.float(), targets, reduction="none", label_smoothing=self.label_smoothing
        )
        weights = torch.from_numpy(self.arrays["class_weights"][labels]).to(site.device)
        return losses.dot(weights) / len(targets)


class MeasureStatistics(_NetworkRequest, SumStatistics):
    pass


class Score(_NetworkRequest):
    """A tally. Also carries `statistics`."""

    temperature: float = Field(1.0, gt=0)
    sums_over_samples: ClassVar[bool] = True

    def answer(self, site: ImageSite) -> Arrays:
        rows = site.rows_in(self.cells)
        logits = [np.zeros((0, site.classes), np.float32)]
        if len(rows):
            predictor = Predictor(self.replica(site).model, self.mirror, self.temperature).eval()
            with torch.no_grad(), self.autocast(site):
                for batch in self.in_batches(rows):
                    logits.append(predictor(self.pixels(site, batch)).cpu().numpy())
        return site.tally(rows, np.concatenate(logits), self.preprocessing)
