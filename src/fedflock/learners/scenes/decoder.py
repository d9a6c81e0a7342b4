"""The trained part: it merges a backbone's maps, coarse to fine, into one answer for each cell."""

import math
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import nn
from torch.nn import functional

from fedflock.features.pretrained import seeded
from fedflock.learners.gradient.blueprint import Blueprint, SeededDropout

SceneTask = Literal["objects", "masks"]
Side = Annotated[int, Field(ge=1, le=4096)]
_GROUPS = 8
_FIRST_CONFIDENCE = 0.01
_FIRST_REACH_CELLS = 3
_FINE_CELLS = 6000
"""A map with more cells than this gets half the channels."""


class DecoderShape(Blueprint):
    task: SceneTask
    maps: tuple[tuple[Side, Side, Side], ...] = Field(min_length=1, max_length=6)
    """Rows, columns and channels, finest first."""
    width: int = Field(ge=1, le=512)
    classes: int = Field(ge=1, le=1000)

    def build(self, seed: int = 0) -> "Decoder":
        with seeded(seed):
            return Decoder(self).eval()


class Decoder(nn.Module):
    """Gives a logit for each label; a detector then the log distances to a box's four sides.

    Group normalisation keeps no statistics, which would differ between sites' cameras.
    """

    def __init__(self, shape: DecoderShape) -> None:
        super().__init__()
        halved = [rows * columns > _FINE_CELLS for rows, columns, _ in shape.maps]
        widths = [_GROUPS * math.ceil(shape.width / _GROUPS / (1 + half)) for half in halved]
        self.dropout = SeededDropout()
        self.entries = nn.ModuleList(
            _block(channels, width, 1, last=nn.Identity)
            for (_, _, channels), width in zip(shape.maps, widths, strict=True)
        )
        self.merges = nn.ModuleList(
            _block(width, finer) for width, finer in zip(widths, [widths[0], *widths], strict=False)
        )
        self.refine = _block(widths[0], widths[0])
        self.classifier = _answering(widths[0], shape.classes, math.log(_FIRST_CONFIDENCE))
        self.reach = None
        if shape.task == "objects":
            self.reach = _answering(widths[0], 4, math.log(_FIRST_REACH_CELLS))

    def forward(self, *maps: torch.Tensor) -> torch.Tensor:
        """Each map is (batch, rows, columns, channels)."""
        merged: torch.Tensor | None = None
        for level in reversed(range(len(maps))):
            entered = self.entries[level](self.dropout(maps[level].permute(0, 3, 1, 2)))
            if merged is not None:
                entered = entered + functional.interpolate(merged, entered.shape[2:])
            merged = self.merges[level](entered.relu())
        refined = self.refine(merged)
        logits: torch.Tensor = self.classifier(refined)
        return logits if self.reach is None else torch.cat([logits, self.reach(refined)], dim=1)


def corners_at(reaches: torch.Tensor, cells: torch.Tensor, rows: int, columns: int) -> torch.Tensor:
    """From log distances, (..., 4), at cells' (column, row), (..., 2), to corners as fractions."""
    distances, centres = reaches.clamp(max=7).exp(), cells + 0.5
    corners = torch.cat([centres - distances[..., :2], centres + distances[..., 2:]], dim=-1)
    return corners / corners.new_tensor([columns, rows] * 2)


def answers(output: torch.Tensor, shape: DecoderShape) -> tuple[torch.Tensor, ...]:
    """A decoder's output as it is scored and exported: probabilities, and a detector's corners."""
    if shape.task == "masks":
        return (output.softmax(dim=1),)
    rows, columns, _ = shape.maps[0]
    across, down = (torch.arange(side, device=output.device) for side in (columns, rows))
    cells = torch.stack(torch.meshgrid(across, down, indexing="xy"), dim=-1)
    corners = corners_at(output[:, shape.classes :].permute(0, 2, 3, 1), cells, rows, columns)
    return output[:, : shape.classes].sigmoid(), corners.permute(0, 3, 1, 2)


def _answering(inputs: int, outputs: int, first_answer: float) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, 1)
    nn.init.normal_(layer.weight, std=0.01)
    layer.bias = nn.Parameter(torch.full((outputs,), first_answer))
    return layer


def _block(
    inputs: int, outputs: int, kernel: int = 3, last: type[nn.Module] = nn.ReLU
) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.GroupNorm(_GROUPS, outputs), last())
