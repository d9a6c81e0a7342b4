"""A site's part of a round. It keeps nothing between requests but a warm replica."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from functools import cache
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field

from fedflock.arrays import Arrays, Integers
from fedflock.data.splits import Cells
from fedflock.federation.seam import Request
from fedflock.federation.strategies import trust
from fedflock.learners.gradient import optimisers
from fedflock.learners.gradient.blueprint import Blueprint
from fedflock.learners.gradient.replica import Replica, warm_replica
from fedflock.learners.site import Site
from fedflock.records import Auto

_WARM_UP_STEPS = 5


class ModelRequest(Request):
    """Carries `weights`. A subclass narrows `architecture` to its own kind."""

    architecture: Blueprint
    cells: Cells
    precision: Literal["float32", "bfloat16"] | Auto

    def replica(self, site: Site[Any]) -> Replica:
        replica = warm_replica(self.architecture, site.device, site.threads)
        replica.load(self.arrays)
        return replica

    def is_heavy(self, site: Site[Any]) -> bool:
        """Whether there is enough arithmetic to repay converting to bfloat16."""
        return True

    def dtype(self, site: Site[Any]) -> torch.dtype:
        halved = self.precision == "bfloat16" or (
            self.precision == "auto" and self.is_heavy(site) and _has_fast_bfloat16(site.device)
        )
        return torch.bfloat16 if halved else torch.float32

    def autocast(self, site: Site[Any]) -> torch.autocast:
        enabled = self.dtype(site) == torch.bfloat16
        return torch.autocast(site.device, torch.bfloat16, enabled, cache_enabled=False)


class LocalSteps(ModelRequest):
    """Local epochs from the server's weights. A learner supplies the loss of a batch."""

    seed: tuple[int, ...]
    epochs: float = Field(gt=0, le=1000)
    batch_size: int = Field(ge=1)
    optimiser: optimisers.Name
    rates: tuple[float, float]
    """At the round's start and end."""
    momentum: float
    weight_decay: float
    dropout: float
    pull: float
    focus: float = Field(0.0, ge=0)
    usual_loss: float = 0.0
    """With a `focus`, a site whose loss is above this counts for less."""
    most_steps: int | None = None

    @abstractmethod
    def loss(
        self, site: Site[Any], replica: Replica, rows: Integers, rng: np.random.Generator
    ) -> torch.Tensor:
        """The mean over a batch, with its graph."""

    def rows(self, site: Site[Any]) -> Integers:
        return site.rows_in(self.cells)

    def answer(self, site: Site[Any]) -> Arrays:
        rows = self.rows(site)
        update, loss, images = np.zeros_like(self.arrays["weights"]), 0.0, 0
        weight = float(len(rows))
        if len(rows):
            rng = np.random.default_rng([*self.seed, site.number])
            batches = list(self.batches(rows, rng))[: self.most_steps]
            replica = self.replica(site)
            loss, images = self._train(site, replica, batches, rng), sum(map(len, batches))
            weight *= trust(loss, self.usual_loss, self.focus)
            np.subtract(replica.weights.cpu().numpy(), self.arrays["weights"], out=update)
            update *= weight
        reply = {"samples": len(rows), "images": images, "loss": loss * len(rows)}
        reply |= {"weight": weight} if self.focus else {}
        return {"update": update, **{name: np.array(value) for name, value in reply.items()}}

    def batches(self, rows: Integers, rng: np.random.Generator) -> Iterator[Integers]:
        for epoch in range(math.ceil(self.epochs)):
            count = math.ceil(min(self.epochs - epoch, 1) * len(rows))
            yield from split_evenly(rng.permutation(rows)[:count], self.batch_size)

    def _train(
        self, site: Site[Any], replica: Replica, batches: list[Integers], rng: np.random.Generator
    ) -> float:
        if not replica.model.training:
            replica.model.train()
        generator = torch.Generator(site.device).manual_seed(int(rng.integers(2**62)))
        for dropout in replica.dropouts:
            dropout.rate, dropout.generator = self.dropout, generator
        optimiser = optimisers.Optimiser(
            replica, self.optimiser, self.momentum, self.weight_decay, self.dtype(site)
        )
        anchor = replica.weights.clone() if self.pull else None
        # A fresh adaptive optimiser's first steps are full-sized whatever the gradient.
        warm_up = 1 if self.optimiser == "sgd" else min(_WARM_UP_STEPS, len(batches) // 8 + 1)
        start, end = self.rates
        total = torch.zeros((), device=site.device)
        for step, rows in enumerate(batches):
            loss = self.loss(site, replica, rows, rng)
            replica.gradients.zero_()
            loss.backward()  # type: ignore[no-untyped-call,unused-ignore]
            if anchor is not None:
                replica.gradients.add_(replica.weights - anchor, alpha=self.pull)
            rate = start + (end - start) * (step + 0.5) / len(batches)
            optimiser.step(rate * min((step + 1) / warm_up, 1))
            total += loss.detach()
        return float(total) / len(batches)


def split_evenly(rows: Integers, size: int) -> list[Integers]:
    """So that no batch is a tiny remainder."""
    return np.array_split(rows, math.ceil(len(rows) / size)) if len(rows) else []


@cache
def _has_fast_bfloat16(device: str) -> bool:
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu._is_avx512_bf16_supported())
