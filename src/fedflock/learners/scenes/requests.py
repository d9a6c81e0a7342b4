"""What a site computes for a detector or a segmenter."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field

from fedflock.arrays import Arrays, Floats, Integers
from fedflock.features.annotations import VOID
from fedflock.features.pyramids import PyramidSource
from fedflock.features.scenes import MAX_VIEWS
from fedflock.learners.gradient.replica import Replica
from fedflock.learners.gradient.steps import LocalSteps, ModelRequest
from fedflock.learners.scenes.decoder import DecoderShape, answers
from fedflock.learners.scenes.losses import claim_cells, detection_loss, segmentation_loss
from fedflock.learners.scenes.truth import tally_scenes, true_objects, true_pixels
from fedflock.learners.scenes.views import KeptMaps, Views
from fedflock.learners.site import ImageSite


class _SceneRequest(ModelRequest):
    architecture: DecoderShape
    source: PyramidSource
    views: Views

    def decode(
        self, site: ImageSite, replica: Replica, rows: Sequence[int], views: Sequence[int]
    ) -> torch.Tensor:
        kept = site.store.keep(
            (self.source, self.views), lambda: KeptMaps(site.store, self.source, self.views)
        )
        flat = [torch.from_numpy(kept(row, view)) for row, view in zip(rows, views, strict=True)]
        with self.autocast(site):
            maps = split_maps(flat, self.architecture, site.device, self.dtype(site))
            output: torch.Tensor = replica.model(*maps)
        return output.float()

    def error(
        self, site: ImageSite, output: torch.Tensor, rows: Sequence[int], views: Sequence[int]
    ) -> torch.Tensor:
        height, width = output.shape[2:]
        targets: list[Any] = []
        for row, view in zip(rows, views, strict=True):
            variation = self.views.variation(site.store.digests[row], view)
            if self.architecture.task == "masks":
                pixels = true_pixels(site, row, self.source.frame)
                targets.append(variation.labels(pixels, width, height, VOID))
            else:
                objects, ignored = true_objects(site, row)
                objects, visible = variation.objects(objects)
                targets.append(claim_cells(objects, ignored | ~visible, height, width))
        loss = segmentation_loss if self.architecture.task == "masks" else detection_loss
        return loss(output, targets)


class TrainDecoder(_SceneRequest, LocalSteps):
    views_used: int = Field(1, ge=1, le=MAX_VIEWS)

    def loss(
        self, site: ImageSite, replica: Replica, rows: Integers, rng: np.random.Generator
    ) -> torch.Tensor:
        batch = rows.tolist(), rng.integers(self.views_used, size=len(rows)).tolist()
        if self.most_steps:  # Only being timed, and most of training finds its maps kept.
            batch = [int(self.rows(site)[0])] * len(rows), [0] * len(rows)
        return self.error(site, self.decode(site, replica, *batch), *batch)


class ScoreDecoder(_SceneRequest):
    """The task's tally, and the `loss` summed over its `samples`."""

    at_frame_size: bool = False
    """Quicker than at the masks' own size, and close enough to follow training by."""
    sums_over_samples: ClassVar[bool] = True

    def answer(self, site: ImageSite) -> Arrays:
        rows, losses = site.rows_in(self.cells), list[float]()
        outputs = self._answers(site, rows.tolist(), losses)
        frame = self.source.frame if self.at_frame_size else None
        total = tally_scenes(site, rows, self.architecture.task, outputs, frame)
        return total | {"loss": np.array(math.fsum(losses)), "samples": np.array(len(rows))}

    def _answers(
        self, site: ImageSite, rows: list[int], losses: list[float]
    ) -> Iterator[list[Floats]]:
        """Image by image, so that no sum depends on who else is at the site."""
        replica = self.replica(site)
        replica.model.eval()
        for row in rows:
            with torch.no_grad():
                output = self.decode(site, replica, [row], [0])
                losses.append(float(self.error(site, output, [row], [0])))
            yield [each[0].cpu().numpy() for each in answers(output, self.architecture)]


def split_maps(
    flat: Sequence[torch.Tensor], shape: DecoderShape, device: str, dtype: torch.dtype
) -> list[torch.Tensor]:
    """From each image's maps end to end, to a batch of each map."""
    maps = [torch.empty(len(flat), *each, dtype=dtype, device=device) for each in shape.maps]
    for place, image in enumerate(flat):
        for batch, part in zip(maps, image.split([m[0].numel() for m in maps]), strict=True):
            batch[place].view(-1).copy_(part)
    return maps
