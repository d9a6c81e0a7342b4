"""The networks. Each is a trunk that ends in a vector, then dropout and a linear classifier."""

from collections.abc import Callable
from itertools import pairwise

import torch
from pydantic import Field
from torch import nn

from fedflock.errors import FedflockError
from fedflock.features.pretrained import create_timm_model, seeded
from fedflock.learners.gradient.blueprint import Blueprint, SeededDropout, is_out_of_memory

_BLOCK_DROPOUT = 0.1
_SECOND_DENSE = 128


class Architecture(Blueprint):
    model: str
    width: int = Field(ge=1, le=512)
    dense: int = Field(ge=0, le=8192)
    size: int = Field(ge=8, le=512)
    channels: int = Field(ge=1, le=3)
    classes: int = Field(ge=2)

    def build(self) -> "Classifier":
        return build(self)


class Rescale(nn.Module):
    """From 0..255. Grey is repeated if there are three means."""

    def __init__(self, mean: tuple[float, ...], spread: tuple[float, ...]) -> None:
        super().__init__()
        self.mean = nn.Buffer(255 * torch.tensor(mean).view(-1, 1, 1), persistent=False)
        self.spread = nn.Buffer(255 * torch.tensor(spread).view(-1, 1, 1), persistent=False)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return ((images - self.mean) / self.spread).contiguous(memory_format=torch.channels_last)


class Classifier(nn.Module):
    """Takes (batch, channels, size, size) in 0..255, and gives logits."""

    def __init__(self, trunk: nn.Module, features: int, classes: int) -> None:
        super().__init__()
        self.trunk = trunk
        self.dropout = SeededDropout()
        self.classifier = nn.Linear(features, classes)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.classifier(self.dropout(self.trunk(images)))
        return logits


def small(shape: Architecture) -> nn.Module:
    """Pairs of convolutions, the first of each with stride 2, down to a map of 4 to 7 cells."""
    side, channels, width = shape.size, shape.channels, shape.width
    layers: list[nn.Module] = [Rescale((0.5,), (0.25,))]
    while side > 7:
        kernel = 4 if len(layers) == 1 and side % 2 == 0 else 3
        layers += [*_convolution(channels, width, kernel, 2), *_convolution(width, width)]
        side, channels, width = (side + 1) // 2, width, min(2 * width, 8 * shape.width)
    return nn.Sequential(*layers, nn.AvgPool2d((side + 1) // 2, side // 2), nn.Flatten())


def fed_hoer(shape: Architecture) -> nn.Module:
    """Fed-HOER's four blocks, of 32 to 256 filters at width 32."""
    if shape.size < 16:
        raise FedflockError(
            "The fed-hoer network halves images four times: use image.size=16 or more."
        )
    widths = [3, *(shape.width * 2**block for block in range(4))]
    layers: list[nn.Module] = [Rescale((0.0,) * 3, (1.0,) * 3)]
    for inputs, outputs in pairwise(widths):
        convolution, normalisation, activation = _convolution(inputs, outputs)
        # Pooling before the activation gives the same values for a quarter of the work.
        layers += [convolution, normalisation, nn.MaxPool2d(2), activation]
        layers.append(SeededDropout(_BLOCK_DROPOUT))
    return nn.Sequential(*layers, nn.Flatten())


def multi_emo(shape: Architecture) -> nn.Module:
    """FedMultiEmo's three blocks, of 32 to 128 filters at width 32, and its 1,024 units."""
    widths = [shape.channels, *(shape.width * 2**block for block in range(3))]
    layers: list[nn.Module] = [Rescale((0.0,), (1.0,))]
    for inputs, outputs in pairwise(widths):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.MaxPool2d(2), nn.ReLU(inplace=True)]
        layers.append(SeededDropout(0.25))
    dense = nn.Linear(widths[-1] * (shape.size // 8) ** 2, 32 * shape.width)
    return nn.Sequential(*layers, nn.Flatten(), dense, nn.ReLU(inplace=True))


MODELS: dict[str, Callable[[Architecture], nn.Module]] = {
    "small": small,
    "fed-hoer": fed_hoer,
    "multi-emo": multi_emo,
}
"""Add an entry to make a trunk of your own available as `network.model`."""


def build(shape: Architecture, *, seed: int = 0, pretrained: bool = False) -> Classifier:
    with seeded(seed), torch.no_grad():
        try:
            if shape.model in MODELS:
                trunk = MODELS[shape.model](shape)
            else:
                model = create_timm_model(shape.model, shape.size, pretrained=pretrained)
                if shape.dense and hasattr(model, "pre_logits"):
                    model.pre_logits = nn.Identity()  # VGG's own dense layers give way to ours.
                config = model.pretrained_cfg
                trunk = nn.Sequential(Rescale(config["mean"], config["std"]), model)
            features = trunk.eval()(torch.zeros(1, shape.channels, shape.size, shape.size))
        except (RuntimeError, AssertionError) as error:
            if is_out_of_memory(error):
                raise
            raise FedflockError(
                f"{shape.model} cannot take images of {shape.size} pixels: set image.size."
            ) from error
        width = features.shape[1]
        if shape.dense:
            trunk, width = nn.Sequential(trunk, *_dense_layers(width, shape.dense)), _SECOND_DENSE
        return Classifier(trunk, width, shape.classes).eval()


def _dense_layers(inputs: int, width: int) -> list[nn.Module]:
    """Fed-HOER's two, with dropout between them."""
    first, second = nn.Linear(inputs, width), nn.Linear(width, _SECOND_DENSE)
    return [first, nn.ReLU(inplace=True), SeededDropout(), second, nn.ReLU(inplace=True)]


def _convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> list[nn.Module]:
    return [
        nn.Conv2d(inputs, outputs, kernel, stride, padding=1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    ]
