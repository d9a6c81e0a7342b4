"""What a decoder's cells should say, and how far they are from it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from fedflock.arrays import Floats, Integers
from fedflock.features.annotations import VOID
from fedflock.features.scenes import Objects
from fedflock.learners.scenes.decoder import corners_at

_SPREAD = 0.12
"""Of a box's side."""
_SPREAD_CELLS = (0.55, 1.5)
_LEAST_HEAT = 0.1
_BOX_WEIGHT = 2.0


class Claims(NamedTuple):
    """The cells near objects' centres. Each answers for one object, so touching ones stay apart."""

    cells: Integers
    heat: Floats
    """1 at an object's centre, and less around it."""
    share: Floats
    """Adds up to 1 over an object's cells, so that small objects count as much as large."""
    labels: Integers
    corners: Floats
    counted: NDArray[np.bool_]
    """(rows, columns): false under ignored boxes."""


def claim_cells(objects: Objects, ignored: NDArray[np.bool_], rows: int, columns: int) -> Claims:
    counted = np.ones((rows, columns), bool)
    heat, owners = np.full((rows, columns), _LEAST_HEAT, np.float32), np.full((rows, columns), -1)
    boxes = objects.corners * [columns, rows, columns, rows]
    for x1, y1, x2, y2 in np.rint(boxes[ignored]).astype(int).tolist():
        counted[y1:y2, x1:x2] = False
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    for place in np.argsort(-areas, kind="stable"):  # A smaller object wins a tie.
        if not ignored[place]:
            x1, y1, x2, y2 = boxes[place]
            own = np.outer(_bell(y1, y2, rows), _bell(x1, x2, columns))
            owners[own >= heat] = place
            np.maximum(heat, own, out=heat)
    cells = np.flatnonzero(owners >= 0)
    owner, heats = owners.ravel()[cells], heat.ravel()[cells]
    share = heats / np.bincount(owner, heats)[owner]
    counted.ravel()[cells] = True
    return Claims(cells, heats, share, objects.labels[owner], objects.corners[owner], counted)


def _bell(start: float, end: float, cells: int) -> Floats:
    spread = min(max(_SPREAD * (end - start), _SPREAD_CELLS[0]), _SPREAD_CELLS[1])
    squares = ((np.arange(cells) + 0.5 - (start + end) / 2) / spread) ** 2
    return np.exp((squares.min() - squares) / 2)


def detection_loss(output: torch.Tensor, claims: Sequence[Claims]) -> torch.Tensor:
    """Quality focal loss (Li et al. 2020) and generalised IoU (Rezatofighi et al. 2019).

    A cell's confidence is trained towards its heat times how well its box fits.
    """

    def joined(arrays: Sequence[NDArray[Any]]) -> torch.Tensor:
        return torch.from_numpy(np.concatenate(arrays)).to(output.device)

    _, channels, rows, columns = output.shape
    cells, heat, share, labels, corners, counted = map(joined, zip(*claims, strict=True))
    images = joined([np.full(len(each.cells), image) for image, each in enumerate(claims)])
    logits, reaches = output.permute(0, 2, 3, 1).flatten(1, 2).split([channels - 4, 4], dim=2)
    places = torch.stack([cells % columns, cells // columns], dim=1)
    found = corners_at(reaches[images, cells], places, rows, columns)
    overlap, generalised = _overlaps(found, corners.float())
    targets = torch.zeros_like(logits)
    targets[images, cells, labels] = heat * overlap.detach().sqrt()
    entropy = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    focal = (entropy * (logits.sigmoid() - targets).square()).sum(dim=2).flatten()
    total = focal.dot(counted.flatten().float()) + _BOX_WEIGHT * share.float().dot(1 - generalised)
    return total / max(float(share.sum()), len(claims))


def _overlaps(found: torch.Tensor, true: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    def area(low: torch.Tensor, high: torch.Tensor) -> torch.Tensor:
        sides = (high - low).clamp(min=0)
        return sides[:, 0] * sides[:, 1]

    (low, high), (true_low, true_high) = found.chunk(2, dim=1), true.chunk(2, dim=1)
    shared = area(low.maximum(true_low), high.minimum(true_high))
    union = area(low, high) + area(true_low, true_high) - shared + 1e-12
    hull = area(low.minimum(true_low), high.maximum(true_high)) + 1e-12
    return shared / union, shared / union - 1 + union / hull


def segmentation_loss(output: torch.Tensor, labels: Sequence[Integers]) -> torch.Tensor:
    """Cross-entropy, and Dice's loss, under which a rare label counts as much as the sky."""
    targets = torch.from_numpy(np.stack(labels)).to(output.device).long().flatten()
    known = targets != VOID
    logs = output.permute(0, 2, 3, 1).flatten(0, 2).log_softmax(dim=1)
    targets = targets * known
    true_logs = logs.gather(1, targets[:, None])[:, 0]
    zeros = logs.new_zeros(logs.shape[1])
    sizes = zeros.index_add(0, targets, known.float())
    shared = zeros.index_add(0, targets, true_logs.exp() * known)
    dice = 2 * shared / (known.float() @ logs.exp() + sizes + 1e-6)
    present = (sizes > 0).float()
    entropy = -true_logs.dot(known.float()) / known.sum().clamp(min=1)
    return entropy + (1 - dice).dot(present) / present.sum().clamp(min=1)
