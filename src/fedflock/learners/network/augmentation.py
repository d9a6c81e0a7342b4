"""Random changes to a batch of images that keep its labels true."""

import numpy as np
import torch
from torch.nn import functional

from fedflock.arrays import Integers

_TURN_RADIANS = 0.2
_ZOOM = 0.12
_SHIFT = 0.14
"""In half-widths."""
_CONTRAST = 0.2
_BRIGHTNESS = 20


def augment(
    images: torch.Tensor,
    labels: Integers,
    strength: float,
    mirror: tuple[int, ...] | None,
    rng: np.random.Generator,
    *,
    turn_only: bool = False,
) -> tuple[torch.Tensor, Integers]:
    """`mirror` gives each label's label in a mirror; without it nothing is mirrored."""
    if not strength:
        return images, labels
    draws = strength * rng.uniform(-1, 1, (6, len(images)))
    if turn_only:
        draws[1:] = 0
    turn, zoom, across, down, contrast, light = draws
    side = np.ones(len(images))
    if mirror is not None:
        side = rng.choice([-1.0, 1.0], len(images))
        labels = np.where(side < 0, np.take(mirror, labels), labels)
    cos, sin = (1 + _ZOOM * zoom) * [np.cos(_TURN_RADIANS * turn), np.sin(_TURN_RADIANS * turn)]
    gain = 1 + _CONTRAST * contrast
    offset = 128 * (1 - gain) + _BRIGHTNESS * light
    columns = [cos * side, -sin, _SHIFT * across, sin * side, cos, _SHIFT * down, gain, offset]
    numbers = torch.tensor(np.stack(columns, axis=1), dtype=torch.float32, device=images.device)
    grid = functional.affine_grid(numbers[:, :6].view(-1, 2, 3), list(images.shape), False)
    moved = functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
    return moved.mul_(numbers[:, 6, None, None, None]).add_(numbers[:, 7, None, None, None]), labels
