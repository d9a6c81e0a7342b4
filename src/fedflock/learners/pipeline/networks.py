"""The pipeline's two networks."""

from itertools import pairwise

import torch
from pydantic import Field
from torch import nn
from torch.nn import functional

from fedflock.features.pipeline.design import CELL, POOLINGS
from fedflock.learners.gradient.blueprint import Blueprint, SeededDropout

_GAIN = 2
"""Without it, the last layer's weights take many rounds to grow enough to be sure of a pixel."""


class SegNetShape(Blueprint):
    width: int = Field(ge=1, le=512)
    classes: int = Field(ge=2)

    def build(self) -> "SegNet":
        return SegNet(self)


class HeadShape(Blueprint):
    inputs: int = Field(ge=1)
    width: int = Field(ge=1, le=4096)
    classes: int = Field(ge=2)

    def build(self) -> "Head":
        return Head(self)


class SegNet(nn.Module):
    """Badrinarayanan et al. (2017). Only the places of the encoder's maxima reach the decoder.

    Takes (batch, 3, height, width) in 0..255, and gives logits for each `CELL`.
    """

    def __init__(self, shape: SegNetShape) -> None:
        super().__init__()
        widths = [shape.width * (1 + level) for level in range(1 + POOLINGS)]
        self.stem = _convolution(3, shape.width, kernel=CELL + 2, stride=CELL)
        steps = list(pairwise([shape.width, *widths]))
        self.encoders = nn.ModuleList(_convolution(narrow, wide) for narrow, wide in steps)
        self.decoders = nn.ModuleList(_convolution(wide, narrow) for narrow, wide in steps[::-1])
        self.classifier = nn.Conv2d(shape.width, shape.classes, 1)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        maps = self.stem(((images - 128) / 64).contiguous(memory_format=torch.channels_last))
        maps, places = self.encoders[0](maps), []
        for encoder in self.encoders[1:]:
            maps, indices = functional.max_pool2d(maps, 2, return_indices=True)
            places.append(indices)
            maps = encoder(maps)
        maps = self.decoders[0](maps)
        for decoder in self.decoders[1:]:
            maps = decoder(unpool(maps, places.pop()))
        return _GAIN * self.classifier(maps)


class Head(nn.Module):
    """Standardised features -> a value for each action, or a logit for each label."""

    def __init__(self, shape: HeadShape) -> None:
        super().__init__()
        self.trunk = nn.Sequential(
            SeededDropout(),
            nn.Linear(shape.inputs, shape.width),
            nn.ReLU(inplace=True),
            nn.Linear(shape.width, shape.width),
            nn.ReLU(inplace=True),
        )
        self.classifier = nn.Linear(shape.width, shape.classes)

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        return self.classifier(self.trunk(states))


def unpool(maps: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    """Put each value back where its maximum came from."""
    if torch.is_grad_enabled():
        return functional.max_unpool2d(maps, indices, [2, 2])
    # The same, in operations that the exporter knows but whose gradient is slower.
    batch, channels, rows, columns = map(int, maps.shape)
    spread = maps.new_zeros(batch, channels, 4 * rows * columns)
    spread = spread.scatter(2, indices.flatten(2), maps.flatten(2))
    return spread.view(batch, channels, 2 * rows, 2 * columns)


def _convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding=1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def standardised(states: torch.Tensor, moments: torch.Tensor) -> torch.Tensor:
    """`moments` are each feature's mean and spread over the federation's training regions."""
    return (states - moments[0]) / moments[1]
