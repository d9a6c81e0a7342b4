"""A site's local epoch. Each Ray actor keeps its model and data from one message to the next."""

import json
import math
from functools import cache
from pathlib import Path

import torch
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from torch.nn import functional

from peer import data, models
from peer.task import TRAIN, Task

app = ClientApp()


@app.train()
def train(message: Message, context: Context) -> Message:
    config, site = message.content["config"], int(context.node_config["partition-id"])
    folder, done = Path(config["folder"]), config["server-round"] - 1
    task, model = _warm(folder)
    images, labels = data.load(folder, TRAIN, site)
    torch.manual_seed(done * task.sites + site)
    model.load_state_dict(message.content["arrays"].to_torch_state_dict())
    model.requires_grad_(True)
    if frozen := config.get("frozen_stages"):
        for part in (model.conv_stem, model.bn1, model.blocks[:frozen]):
            part.requires_grad_(False)
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    if is_sgd := config.get("optimiser") == "sgd":
        optimiser = torch.optim.SGD(parameters, momentum=0.9, fused=True)
    else:
        decay = config.get("weight_decay", 0)
        optimiser = torch.optim.AdamW(parameters, weight_decay=decay, eps=1e-7, fused=True)
    steps = math.ceil(len(labels) / config["batch_size"])
    warm_up = 1 if is_sgd else min(steps // 8 + 1, 5)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):  # Or statistics lag at sites of few steps.
            module.momentum = max(0.1, 1 / (steps + 1))
    start, end = (
        config["learning_rate"] * _factor(at / config["rounds"]) for at in (done, done + 1)
    )
    for step, rows in enumerate(torch.randperm(len(labels)).tensor_split(steps) if steps else ()):
        rate = start + (end - start) * (step + 0.5) / steps
        optimiser.param_groups[0]["lr"] = rate * min((step + 1) / warm_up, 1)
        batch = _augment(images[rows].float(), config.get("augment", 0), config.get("mirror", 0))
        optimiser.zero_grad()
        logits, smoothing = models.logits_of(model, task, batch), config.get("label_smoothing", 0)
        functional.cross_entropy(logits, labels[rows], label_smoothing=smoothing).backward()
        optimiser.step()
    count = MetricRecord({"num-examples": len(labels)})
    reply = RecordDict({"arrays": ArrayRecord(model.state_dict()), "metrics": count})
    return Message(reply, reply_to=message)


@cache
def _warm(folder: Path) -> tuple[Task, torch.nn.Module]:
    task = Task(**json.loads((folder / "task.json").read_text()))
    return task, models.build(task, data.count_classes(folder)).train()


def _factor(progress: float) -> float:
    """Warm up, hold, and decay linearly, as fedflock does."""
    return min(0.1 + progress / 0.05, 1, (1 - progress) / 0.7)


def _augment(images: torch.Tensor, strength: float, mirror: bool) -> torch.Tensor:
    """Turn, zoom, shift, mirror and relight a whole batch at once."""
    if not strength:
        return images
    turn, zoom, across, down, gain, light = strength * (2 * torch.rand(6, len(images)) - 1)
    side = torch.randn(len(images)).sign() if mirror else 1
    cos, sin = (1 + 0.12 * zoom) * (0.2 * turn).cos(), (1 + 0.12 * zoom) * (0.2 * turn).sin()
    moves = torch.stack([cos * side, -sin, 0.14 * across, sin * side, cos, 0.14 * down], dim=1)
    grid = functional.affine_grid(moves.view(-1, 2, 3), list(images.shape), align_corners=False)
    moved = functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
    return (moved - 128) * (1 + 0.2 * gain.view(-1, 1, 1, 1)) + 128 + 20 * light.view(-1, 1, 1, 1)
