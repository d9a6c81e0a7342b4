"""Cut a timm model down to a few pooled feature maps, and export those."""

import logging
import math
import tempfile
from pathlib import Path
from typing import Any

import onnx
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from torch import nn
from torch.nn import functional

from fedflock.errors import FedflockError
from fedflock.features.pretrained import create_timm_model, seeded, to_onnx
from fedflock.files import cache_folder

MAX_FEATURES = 1800
"""A site's statistics grow with the square of this, and a solve with its cube."""
_CONVOLUTIONAL_ZOOM = 10 / 7
"""Convolutions are cheap, and their deep maps too coarse at a transformer's size."""


def export_backbone(name: str, size: int) -> bytes:
    with seeded(0), torch.no_grad():
        taps = _Taps(name, size)
    graph = to_onnx(taps, (size, size, 3), taps.names)
    for output, width in zip(graph.graph.output, taps.widths, strict=True):
        output.CopyFrom(
            onnx.helper.make_tensor_value_info(output.name, onnx.TensorProto.FLOAT, [1, width])
        )
    return quantised(graph) if taps.is_transformer else bytes(graph.SerializeToString())


class _Pool(nn.Module):
    """Average a map over a grid, as fine as `MAX_FEATURES` allows and at least 2x2."""

    def __init__(self, channels: int, side: int) -> None:
        super().__init__()
        kept = min(channels, MAX_FEATURES // 4)
        self.project: nn.Module = nn.Identity()
        if kept < channels:  # Layout matters more than the last few channels.
            self.project = nn.Conv2d(channels, kept, 1, bias=False)
            nn.init.orthogonal_(self.project.weight)
        grid = min(math.isqrt(MAX_FEATURES // kept), side)
        self.width = kept * grid**2
        # As a matrix, since ONNX cannot pool adaptively where the grid does not divide the side.
        self.averages = nn.Buffer(functional.adaptive_avg_pool1d(torch.eye(side), grid))

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        pooled = torch.einsum("nchw,hi,wj->ncij", maps, self.averages, self.averages)
        return torch.flatten(self.project(pooled), 1)


class _Taps(nn.Module):
    """A transformer's late blocks, or a convolutional network's last three scales."""

    def __init__(self, name: str, size: int) -> None:
        super().__init__()
        self.model: Any = create_timm_model(name, size, pretrained=True).eval()
        if not hasattr(self.model, "forward_intermediates"):
            raise FedflockError(f"{name} does not expose its layers: choose another backbone.")
        config = self.model.pretrained_cfg
        self.mean = nn.Buffer(255 * torch.tensor(config["mean"]).view(3, 1, 1))
        self.std = nn.Buffer(255 * torch.tensor(config["std"]).view(3, 1, 1))
        self.is_transformer = bool(config["fixed_input_size"])
        self.size = size if self.is_transformer else round(size * _CONVOLUTIONAL_ZOOM)
        depth = len(self.model.feature_info)
        if self.is_transformer:
            self.indices = sorted({max(depth * sixths // 6 - 1, 0) for sixths in (4, 5, 6)})
        else:
            self.indices = list(range(depth))[-3:]
        maps = self._maps(torch.zeros(1, size, size, 3))
        pools = [_Pool(*layer.shape[1:3]) for layer in maps]
        self.pools = nn.ModuleList(pools)
        self.widths = [pool.width for pool in pools]
        kind = "block" if self.is_transformer else "stage"
        self.names = [f"{kind}{index + 1}" for index in self.indices]

    def forward(self, image: torch.Tensor) -> list[torch.Tensor]:
        return [pool(maps) for pool, maps in zip(self.pools, self._maps(image), strict=True)]

    def _maps(self, image: torch.Tensor) -> list[torch.Tensor]:
        batch = (image.permute(0, 3, 1, 2).float() - self.mean) / self.std
        if not self.is_transformer:
            batch = functional.interpolate(batch, self.size, mode="bilinear")
        return list(
            self.model.forward_intermediates(
                batch, indices=self.indices, norm=True, stop_early=True, intermediates_only=True
            )
        )


def quantised(graph: onnx.ModelProto) -> bytes:
    """A quarter of the size and twice the speed. Heads are fitted on these very features."""
    logging.disable(logging.WARNING)  # It advises on the root logger.
    try:
        with tempfile.TemporaryDirectory(dir=cache_folder()) as folder:
            path = Path(folder) / "quantised.onnx"
            quantize_dynamic(
                graph,
                path,
                op_types_to_quantize=["MatMul"],
                per_channel=True,
                reduce_range=True,  # Full-range weights saturate on processors without VNNI.
                weight_type=QuantType.QInt8,
            )
            return path.read_bytes()
    finally:
        logging.disable(logging.NOTSET)
