"""Batch normalisation's statistics, measured rather than averaged."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np
import torch
from pydantic import Field

from fedflock.arrays import Arrays, Integers
from fedflock.learners.gradient.steps import ModelRequest
from fedflock.learners.site import Site


class SumStatistics(ModelRequest):
    """Under the server's weights, on `share` of the samples.

    Statistics gathered while training belong to each site's own weights, not to their average or
    to wherever a server optimiser steps; these belong to the model that will be used.
    """

    seed: tuple[int, ...]
    share: float = Field(gt=0, le=1)

    @abstractmethod
    def images(self, site: Site[Any], rows: Integers) -> torch.Tensor:
        """The model's input."""

    @abstractmethod
    def in_batches(self, rows: Integers) -> list[Integers]: ...

    def answer(self, site: Site[Any]) -> Arrays:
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
