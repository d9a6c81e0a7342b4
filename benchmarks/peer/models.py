"""fedflock's networks again, in plain PyTorch and channels last."""

from itertools import pairwise

import torch
from torch import nn

from peer.task import Task


def build(task: Task, classes: int, *, pretrained: bool = False) -> nn.Module:
    if task.model == "multi-emo":
        model = _multi_emo(task, classes)
    elif task.model == "small":
        model = _small(task, classes)
    else:
        import timm

        model = timm.create_model(task.model, pretrained=pretrained, num_classes=classes)
        # timm's first weights for a few classes give huge logits, which spoil early steps.
        nn.init.normal_(model.get_classifier().weight, std=0.01)
    return model.to(memory_format=torch.channels_last)


def logits_of(model: nn.Module, task: Task, images: torch.Tensor) -> torch.Tensor:
    mean, spread = {"multi-emo": (0, 1), "small": (0.5, 0.25)}.get(task.model, (0.45, 0.225))
    inputs = ((images / 255 - mean) / spread).contiguous(memory_format=torch.channels_last)
    with torch.autocast("cpu", torch.bfloat16, enabled=task.bfloat16):
        return model(inputs).float()


def _multi_emo(task: Task, classes: int) -> nn.Module:
    widths, layers = [1, task.width, 2 * task.width, 4 * task.width], []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.MaxPool2d(2), nn.ReLU(True)]
        layers.append(nn.Dropout(0.25))
    dense = nn.Linear(widths[-1] * (task.size // 8) ** 2, 32 * task.width)
    last = nn.Linear(dense.out_features, classes)
    return nn.Sequential(*layers, nn.Flatten(), dense, nn.ReLU(True), last)


def _small(task: Task, classes: int) -> nn.Module:
    side, channels, width, layers = task.size, 1, task.width, []
    while side > 7:
        for inputs, kernel, stride in ((channels, 3 if layers else 4, 2), (width, 3, 1)):
            layers.append(nn.Conv2d(inputs, width, kernel, stride, padding=1, bias=False))
            layers += [nn.BatchNorm2d(width), nn.ReLU(True)]
        side, channels, width = side // 2, width, 2 * width
    last = nn.Linear(4 * channels, classes)
    return nn.Sequential(*layers, nn.AvgPool2d(side // 2), nn.Flatten(), last)
