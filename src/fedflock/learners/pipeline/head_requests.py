"""What a site computes to train the head, on the regions that the finished SegNet finds."""

from typing import Literal

import numpy as np
import torch
from pydantic import Field, PrivateAttr
from scipy.special import softmax
from torch.nn import functional

from fedflock.arrays import Arrays, Floats, Integers
from fedflock.learners.gradient.replica import Replica
from fedflock.learners.gradient.steps import LocalSteps, ModelRequest, split_evenly
from fedflock.learners.pipeline.agent import Agent
from fedflock.learners.pipeline.assembly import PipelineRequest
from fedflock.learners.pipeline.examples import Examples, region_examples
from fedflock.learners.pipeline.networks import HeadShape, standardised
from fedflock.learners.pipeline.refinement import squared_errors
from fedflock.learners.site import ImageSite
from fedflock.metrics.tally import tally

_IMAGES_AT_ONCE = 32


class SumStates(PipelineRequest):
    """How many regions there are, with the sums of their features and of their squares."""

    inputs: int = Field(ge=1, le=100_000)

    def answer(self, site: ImageSite) -> Arrays:
        sums, regions = np.zeros((2, self.inputs)), 0
        for states, actions in region_examples(self, site, site.rows_in(self.cells)):
            if len(actions):
                sums += [(states.astype(np.float64) ** power).sum(axis=0) for power in (1, 2)]
                regions += len(actions)
        return {"sums": sums, "regions": np.array(regions)}


class _HeadRequest(ModelRequest, PipelineRequest):
    """Also carries the features' `moments`."""

    architecture: HeadShape

    def examples(self, site: ImageSite) -> dict[int, Examples]:
        """By row, for the images that have any region."""
        rows = site.rows_in(self.cells)
        found = zip(rows.tolist(), region_examples(self, site, rows), strict=True)
        return {row: examples for row, examples in found if len(examples.actions)}

    def batch(
        self, site: ImageSite, examples: dict[int, Examples], rows: Integers
    ) -> tuple[torch.Tensor, torch.Tensor]:
        states, actions = (
            torch.from_numpy(np.concatenate(column)).to(site.device)
            for column in zip(*(examples[row] for row in rows.tolist()), strict=True)
        )
        moments = torch.tensor(self.arrays["moments"], device=site.device)
        return standardised(states.float(), moments), actions.long()

    def outputs(self, site: ImageSite) -> tuple[Floats, Integers]:
        """For every region, the head's values and the right action."""
        model, examples = self.replica(site).model.eval(), self.examples(site)
        values, right = [np.zeros((0, self.architecture.classes), np.float32)], [np.zeros(0, int)]
        for rows in split_evenly(np.array(list(examples)), _IMAGES_AT_ONCE):
            states, actions = self.batch(site, examples, rows)
            with torch.no_grad():
                values.append(model(states).cpu().numpy())
            right.append(actions.cpu().numpy())
        return np.concatenate(values), np.concatenate(right)


class TrainHead(_HeadRequest, LocalSteps):
    """A batch is the regions of `batch_size` images."""

    kind: Literal["dqn", "softmax"]
    discount: float = Field(ge=0, lt=1)
    exploration: float = Field(ge=0, le=1)
    replay: int = Field(ge=1, le=1_000_000)
    _examples: dict[int, Examples] = PrivateAttr()
    _agent: Agent | None = PrivateAttr(None)

    def answer(self, site: ImageSite) -> Arrays:
        own = self.model_copy()  # Local sites share a request, but not its examples or its agent.
        own._examples = self.examples(site)
        return LocalSteps.answer(own, site)

    def rows(self, site: ImageSite) -> Integers:
        return np.array(list(self._examples), int)

    def loss(
        self, site: ImageSite, replica: Replica, rows: Integers, rng: np.random.Generator
    ) -> torch.Tensor:
        states, actions = self.batch(site, self._examples, rows)
        if self.kind == "softmax":
            return functional.cross_entropy(replica.model(states), actions)
        if self._agent is None:
            self._agent = Agent(replica.model, self.discount, self.exploration, self.replay)
        return self._agent.loss(states, actions, rng)


class ScoreHead(_HeadRequest):
    """A tally of regions. Its names are marked, as a site has more regions than samples."""

    def answer(self, site: ImageSite) -> Arrays:
        values, actions = self.outputs(site)
        scores = tally(values, actions, np.zeros_like(actions))
        return {f"regions/{name}": scores[name] for name in ("confusion", "log_losses")}


class RateHeadOffsets(_HeadRequest):
    """The squared error of the calibrated head under each row of `offsets`."""

    temperature: float = Field(gt=0)

    def answer(self, site: ImageSite) -> Arrays:
        values, actions = self.outputs(site)
        probabilities = softmax(values / self.temperature, axis=1)
        return squared_errors([(probabilities, actions)], self.arrays["offsets"])
