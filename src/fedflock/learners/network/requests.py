"""What a site computes for a network. It keeps nothing between requests but a warm replica."""

import math
from collections.abc import Iterator
from functools import cache
from typing import ClassVar, Literal

import numpy as np
import torch
from pydantic import Field
from torch.nn import functional

from fedflock.arrays import Arrays, Integers
from fedflock.data.splits import Cells
from fedflock.features.preprocessing import Preprocessing
from fedflock.federation.seam import Request
from fedflock.learners.network import optimisers
from fedflock.learners.network.augmentation import augment
from fedflock.learners.network.models import Architecture
from fedflock.learners.network.predictor import Predictor
from fedflock.learners.network.replica import Replica, warm_replica
from fedflock.learners.site import ImageSite
from fedflock.records import Auto

_WARM_UP_STEPS = 5
_PIXELS_WORTH_CONVERTING = 32 * 16 * 16
_PIXELS_PER_BATCH = 128 * 48 * 48
"""For passes without gradients: what keeps the activations in the processor's cache."""


class _NetworkRequest(Request):
    """Carries `weights`."""

    architecture: Architecture
    preprocessing: Preprocessing
    cells: Cells
    precision: Literal["float32", "bfloat16"] | Auto
    mirror: tuple[int, ...] | None

    def replica(self, site: ImageSite) -> Replica:
        replica = warm_replica(self.architecture, site.device, site.threads)
        replica.load(self.arrays)
        return replica

    def pixels(self, site: ImageSite, rows: Integers) -> torch.Tensor:
        return torch.from_numpy(site.store.view(self.preprocessing).pixels[rows]).to(site.device)

    def images(self, site: ImageSite, rows: Integers) -> torch.Tensor:
        # Batch normalisation needs two values a channel, and a deep map may have one cell.
        rows = rows if len(rows) > 1 else rows.repeat(2)
        return self.pixels(site, rows).permute(0, 3, 1, 2).float()

    def dtype(self, site: ImageSite) -> torch.dtype:
        halved = self.precision == "bfloat16" or (
            self.precision == "auto"
            and len(site.rows) * self.architecture.size**2 >= _PIXELS_WORTH_CONVERTING
            and _has_fast_bfloat16(site.device)
        )
        return torch.bfloat16 if halved else torch.float32

    def autocast(self, site: ImageSite) -> torch.autocast:
        enabled = self.dtype(site) == torch.bfloat16
        return torch.autocast(site.device, torch.bfloat16, enabled, cache_enabled=False)

    def in_batches(self, rows: Integers) -> list[Integers]:
        return _split(rows, max(_PIXELS_PER_BATCH // self.architecture.size**2, 16))


class Train(_NetworkRequest):
    """Local epochs from the server's weights. Also carries `class_weights`."""

    seed: tuple[int, ...]
    epochs: float = Field(gt=0, le=1000)
    batch_size: int = Field(ge=1)
    optimiser: optimisers.Name
    rates: tuple[float, float]
    """At the round's start and end."""
    momentum: float
    weight_decay: float
    dropout: float
    augment: float
    turn_only: bool = False
    label_smoothing: float
    pull: float
    most_steps: int | None = None

    def answer(self, site: ImageSite) -> Arrays:
        rows = site.rows_in(self.cells)
        update, loss, images = np.zeros_like(self.arrays["weights"]), 0.0, 0
        if len(rows):
            rng = np.random.default_rng([*self.seed, site.number])
            batches = list(self._batches(rows, rng))[: self.most_steps]
            replica = self.replica(site)
            loss, images = self._train(site, replica, batches, rng), sum(map(len, batches))
            np.subtract(replica.weights.cpu().numpy(), self.arrays["weights"], out=update)
            update *= len(rows)
        counts = {"samples": np.array(len(rows)), "images": np.array(images)}
        return {"update": update, "loss": np.array(loss * len(rows)), **counts}

    def _batches(self, rows: Integers, rng: np.random.Generator) -> Iterator[Integers]:
        for epoch in range(math.ceil(self.epochs)):
            count = math.ceil(min(self.epochs - epoch, 1) * len(rows))
            yield from _split(rng.permutation(rows)[:count], self.batch_size)

    def _train(
        self, site: ImageSite, replica: Replica, batches: list[Integers], rng: np.random.Generator
    ) -> float:
        model = replica.model if replica.model.training else replica.model.train()
        generator = torch.Generator(site.device).manual_seed(int(rng.integers(2**62)))
        for dropout in replica.dropouts:
            dropout.rate, dropout.generator = self.dropout, generator
        optimiser = optimisers.Optimiser(
            replica, self.optimiser, self.momentum, self.weight_decay, self.dtype(site)
        )
        anchor = replica.weights.clone() if self.pull else None
        class_weights = torch.tensor(self.arrays["class_weights"], device=site.device)
        # A fresh adaptive optimiser's first steps are full-sized whatever the gradient.
        warm_up = 1 if self.optimiser == "sgd" else min(_WARM_UP_STEPS, len(batches) // 8 + 1)
        start, end = self.rates
        total = torch.zeros((), device=site.device)
        for step, rows in enumerate(batches):
            images = self.images(site, rows)
            labels = np.resize(site.labels[rows], len(images))
            images, labels = augment(
                images, labels, self.augment, self.mirror, rng, turn_only=self.turn_only
            )
            targets = torch.from_numpy(labels).to(site.device)
            with self.autocast(site):
                logits = model(images)
            losses = functional.cross_entropy(
                logits.float(), targets, reduction="none", label_smoothing=self.label_smoothing
            )
            loss = losses.dot(class_weights[targets]) / len(targets)
            replica.gradients.zero_()
            loss.backward()  # type: ignore[no-untyped-call,unused-ignore]
            if anchor is not None:
                replica.gradients.add_(replica.weights - anchor, alpha=self.pull)
            rate = start + (end - start) * (step + 0.5) / len(batches)
            optimiser.step(rate * min((step + 1) / warm_up, 1))
            total += loss.detach()
        return float(total) / len(batches)


class MeasureStatistics(_NetworkRequest):
    """Batch normalisation's statistics under the server's weights, on `share` of the samples.

    Statistics gathered while training belong to each site's own weights, not to their average or
    to wherever a server optimiser steps; these belong to the model that will be used.
    """

    seed: tuple[int, ...]
    share: float = Field(gt=0, le=1)

    def answer(self, site: ImageSite) -> Arrays:
        rows = np.random.default_rng([*self.seed, site.number]).permutation(
            site.rows_in(self.cells)
        )
        replica = self.replica(site)
        total = np.zeros_like(replica.statistics())
        replica.model.eval()
        for norm in replica.norms:
            norm.train()
            norm.reset_running_stats()  # A diverged trial may have left NaN there.
            norm.momentum = 1.0
        used = rows[: math.ceil(self.share * len(rows))] if replica.norms else rows[:0]
        with torch.no_grad(), self.autocast(site):
            for batch in self.in_batches(used):
                replica.model(self.images(site, batch))
                total += replica.statistics() * len(batch) / len(used)
        return {"statistics": total * len(rows), "samples": np.array(len(rows))}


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


def _split(rows: Integers, size: int) -> list[Integers]:
    """Evenly, so that no batch is a tiny remainder."""
    return np.array_split(rows, math.ceil(len(rows) / size)) if len(rows) else []


@cache
def _has_fast_bfloat16(device: str) -> bool:
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu._is_avx512_bf16_supported())
