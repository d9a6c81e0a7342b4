"""Cut a timm model down to its feature maps, and export those."""

from typing import Any

import onnx
import torch
from torch import nn
from torch.nn import functional

from fedflock.errors import FedflockError
from fedflock.features.export_backbone import quantised
from fedflock.features.pretrained import create_timm_model, seeded, to_onnx

NO_BACKBONE = "none"


def export_pyramid(name: str, shape: tuple[int, int, int], finest: int) -> bytes:
    with seeded(0), torch.no_grad():
        pyramid = _Pyramid(name, shape, finest).eval()
        maps = pyramid(torch.zeros(1, *shape))
    graph = to_onnx(pyramid, shape, [f"map{level}" for level in range(len(maps))])
    for output, each in zip(graph.graph.output, maps, strict=True):
        output.CopyFrom(
            onnx.helper.make_tensor_value_info(output.name, onnx.TensorProto.FLOAT, each.shape)
        )
    return quantised(graph) if pyramid.is_transformer else bytes(graph.SerializeToString())


class _Pyramid(nn.Module):
    """Patches of raw pixels stand in at the scales that a model lacks, or for the whole model."""

    def __init__(self, name: str, shape: tuple[int, int, int], finest: int) -> None:
        super().__init__()
        self.model: Any = None
        self.finest, self.is_transformer = finest, False
        self.size = shape[:2]
        config: dict[str, Any] = {"mean": (0.5,) * 3, "std": (0.25,) * 3}
        if name != NO_BACKBONE:
            self.model = create_timm_model(name, self.size, pretrained=True)
            config = self.model.pretrained_cfg
            if not hasattr(self.model, "forward_intermediates"):
                raise FedflockError(f"{name} does not expose its layers: choose another backbone.")
            self.is_transformer = bool(config["fixed_input_size"])
            if self.is_transformer:  # One patch for every 16 pixels of the frame.
                patch = self.model.feature_info[-1]["reduction"]
                self.size = (shape[0] * patch // 16, shape[1] * patch // 16)
                self.model = create_timm_model(name, self.size, pretrained=True)
        self.mean = nn.Buffer(255 * torch.tensor(config["mean"]).view(3, 1, 1))
        self.std = nn.Buffer(255 * torch.tensor(config["std"]).view(3, 1, 1))

    def forward(self, image: torch.Tensor) -> list[torch.Tensor]:
        batch = (image.permute(0, 3, 1, 2).float() - self.mean) / self.std
        maps = [] if self.model is None else self._maps(batch)
        coarsest = 16 if self.is_transformer else 64 if self.model is None else self.finest
        strides = [stride for stride in (4, 8, 16, 32) if self.finest <= stride < coarsest]
        patches = [
            functional.pixel_unshuffle(functional.avg_pool2d(batch, stride // 2), 2)
            for stride in strides
        ]
        return [each.permute(0, 2, 3, 1) for each in (*patches, *maps)]

    def _maps(self, batch: torch.Tensor) -> list[torch.Tensor]:
        if self.is_transformer:
            batch = functional.interpolate(batch, self.size, mode="bilinear")
            depth = len(self.model.feature_info)
            indices = sorted({depth // 2 - 1, depth - 1})
        else:
            strides = [layer["reduction"] for layer in self.model.feature_info]
            indices = [index for index, stride in enumerate(strides) if stride >= self.finest]
        maps = self.model.forward_intermediates(
            batch, indices=indices, norm=True, stop_early=True, intermediates_only=True
        )
        return [torch.cat(maps, dim=1)] if self.is_transformer else list(maps)
