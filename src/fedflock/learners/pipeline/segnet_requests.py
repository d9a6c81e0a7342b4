"""What a site computes to train SegNet."""

from collections.abc import Iterable
from itertools import repeat
from typing import ClassVar, Literal

import numpy as np
import torch
from pydantic import Field

from fedflock.arrays import Arrays, Floats, Integers, Pixels
from fedflock.features.annotations import VOID
from fedflock.features.pipeline.design import CELL, SEGNET_STRIDE
from fedflock.features.pipeline.stages import bilateral
from fedflock.features.scenes import Frame
from fedflock.learners.gradient.replica import Replica
from fedflock.learners.gradient.statistics import SumStatistics
from fedflock.learners.gradient.steps import LocalSteps, ModelRequest, split_evenly
from fedflock.learners.pipeline.assembly import PipelineRequest
from fedflock.learners.pipeline.examples import kept, true_map
from fedflock.learners.pipeline.networks import SegNetShape
from fedflock.learners.pipeline.refinement import squared_errors
from fedflock.learners.scenes.losses import segmentation_loss
from fedflock.learners.scenes.views import Variation, Views
from fedflock.learners.site import ImageSite
from fedflock.metrics.pixels import tally_pixels

_BATCH = 16
_UNCHANGED = Variation(scale=np.ones(2), shift=np.zeros(2), gain=np.ones(3), offset=0)


class _SegNetRequest(ModelRequest):
    architecture: SegNetShape
    task: Literal["objects", "masks"]
    preprocessing: Frame
    frame: Frame
    """SegNet's input, which is made from the preprocessed image once that is filtered."""

    def examples(self, site: ImageSite, rows: Integers) -> list[tuple[Pixels, Integers]]:
        def make(row: int) -> tuple[Pixels, Integers]:
            filtered = bilateral(self.preprocessing(site.store.image(row)).pixels)
            truth = true_map(site, row, self.task, self.frame.width, self.frame.height)
            return self.frame(filtered).pixels, truth

        return kept(site, "scenes", (self.preprocessing, self.frame), make, rows)

    def batch(
        self, site: ImageSite, rows: Integers, variations: Iterable[Variation] | None = None
    ) -> tuple[torch.Tensor, list[Integers]]:
        """The images, and their labels at the size of SegNet's output."""
        images, labels, size = [], [], (self.frame.width // CELL, self.frame.height // CELL)
        varied = zip(self.examples(site, rows), variations or repeat(_UNCHANGED), strict=False)
        for (pixels, truth), variation in varied:
            images.append(variation.image(pixels))
            labels.append(variation.labels(truth, *size, VOID))
        # Batch normalisation needs two values a channel, and the deepest map may have one cell.
        copies = 2 if len(rows) == 1 and self.frame.size == SEGNET_STRIDE else 1
        stacked = torch.from_numpy(np.stack(images * copies)).to(site.device)
        return stacked.permute(0, 3, 1, 2).float(), labels * copies


class TrainSegNet(_SegNetRequest, LocalSteps):
    augment: float = Field(ge=0, le=3)
    mirror: bool

    def rows(self, site: ImageSite) -> Integers:
        rows = site.rows_in(self.cells)
        self.examples(site, rows)  # All at once, so that timing a few steps does not count it.
        return rows

    def loss(
        self, site: ImageSite, replica: Replica, rows: Integers, rng: np.random.Generator
    ) -> torch.Tensor:
        # With no backbone's maps to keep, each step can draw a variation afresh.
        views = Views(count=3, strength=self.augment, mirror=self.mirror)
        drawn = [views.variation(rng.bytes(8), int(rng.integers(1, 3))) for _ in rows]
        images, labels = self.batch(site, rows, drawn)
        with self.autocast(site):
            logits = replica.model(images)
        return segmentation_loss(logits.float(), labels)


class MeasureSegNet(_SegNetRequest, SumStatistics):
    def images(self, site: ImageSite, rows: Integers) -> torch.Tensor:
        return self.batch(site, rows)[0]

    def in_batches(self, rows: Integers) -> list[Integers]:
        return split_evenly(rows, _BATCH)


class ScoreSegNet(_SegNetRequest):
    """A tally of pixels, and the `loss` summed over its `samples`. Also carries `statistics`."""

    sums_over_samples: ClassVar[bool] = True

    def answer(self, site: ImageSite) -> Arrays:
        rows, model = site.rows_in(self.cells), self.replica(site).model.eval()
        losses = []

        def judge(row: Integers) -> tuple[Integers, Integers]:
            images, labels = self.batch(site, row)
            with torch.no_grad():
                logits = model(images)
            losses.append(float(segmentation_loss(logits, labels)))
            return logits[0].argmax(dim=0).cpu().numpy(), labels[0]

        pairs = map(judge, rows[:, None])
        total = tally_pixels(pairs, self.architecture.classes, site.people[rows])
        return total | {"loss": np.array(np.sum(losses))}


class RateSegNetOffsets(PipelineRequest):
    """The squared error of SegNet's cells, under each row of `offsets`."""

    def answer(self, site: ImageSite) -> Arrays:
        pipeline = self.pipeline()

        def output(row: int) -> tuple[Floats, Integers]:
            maps = pipeline.maps(bilateral(self.pixels(site, row)))
            truth = true_map(site, row, self.design.task, maps.shape[2], maps.shape[1])
            return maps[:, truth != VOID].T, truth[truth != VOID]

        outputs = kept(site, "maps", self.fingerprint("segnet"), output, site.rows_in(self.cells))
        return squared_errors(outputs, self.arrays["offsets"])
