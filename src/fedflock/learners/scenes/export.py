"""A backbone and its decoder as one ONNX graph."""

import onnx
import torch
from onnx import compose
from torch import nn

from fedflock.arrays import Arrays, Floats, Pixels
from fedflock.features.pretrained import trace
from fedflock.features.pyramids import PyramidSource, load_pyramid
from fedflock.features.runtime import OUTPUT
from fedflock.learners.gradient.replica import Replica
from fedflock.learners.scenes.decoder import DecoderShape, answers
from fedflock.learners.scenes.requests import split_maps


class TrainedDecoder(nn.Module):
    def __init__(self, source: PyramidSource, shape: DecoderShape, arrays: Arrays) -> None:
        super().__init__()
        self.pyramid, self.shape, self.decoder = load_pyramid(source), shape, shape.build()
        Replica(self.decoder).load(arrays)

    def forward(self, *maps: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return answers(self.decoder(*maps), self.shape)

    @torch.no_grad()
    def probabilities(self, pixels: Pixels) -> Floats:
        flat = torch.from_numpy(self.pyramid(pixels))
        return self(*split_maps([flat], self.shape, "cpu", torch.float32))[0][0].numpy()

    def export(self) -> onnx.ModelProto:
        backbone = onnx.load(self.pyramid.path)
        maps = {
            f"decoder/{output.name}": torch.zeros(1, *shape)
            for output, shape in zip(backbone.graph.output, self.shape.maps, strict=True)
        }
        outputs = [OUTPUT, "corners"] if self.shape.task == "objects" else [OUTPUT]
        decoder = compose.add_prefix(
            trace(self, maps, outputs), "decoder", rename_inputs=False, rename_outputs=False
        )
        decoder.ir_version = backbone.ir_version
        joins = [(name.removeprefix("decoder/"), name) for name in maps]
        return compose.merge_models(backbone, decoder, joins)
