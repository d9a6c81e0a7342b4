"""The trained networks as ONNX graphs, and several of those as one."""

from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import TensorProto, compose, helper, numpy_helper
from torch import nn

from fedflock.arrays import Arrays
from fedflock.features.backbones import load_backbone
from fedflock.features.pipeline.design import Description, Stage
from fedflock.features.pipeline.switch import CHOICE, STAGES, TAKES
from fedflock.features.pretrained import to_onnx, trace
from fedflock.features.runtime import FEATURES, INPUT, OUTPUT
from fedflock.features.scenes import Frame
from fedflock.learners.gradient.blueprint import Blueprint
from fedflock.learners.gradient.replica import Replica
from fedflock.learners.pipeline.networks import HeadShape, SegNetShape, standardised


class _Finished(nn.Module):
    """A trained network with the swarm's `offsets` to its last biases, if it has been refined."""

    def __init__(self, shape: Blueprint, arrays: Arrays) -> None:
        super().__init__()
        replica = Replica(shape.build())
        replica.load(arrays)
        self.model, self.arrays = replica.model.eval(), arrays
        self.offsets = torch.tensor(arrays.get("offsets", 0), dtype=torch.float32)


class _FinishedSegNet(_Finished):
    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        logits = self.model(pixels.permute(0, 3, 1, 2).float())
        return torch.softmax(logits + self.offsets.view(-1, 1, 1), dim=1)


class _FinishedHead(_Finished):
    def forward(self, states: torch.Tensor) -> torch.Tensor:
        values = self.model(standardised(states, torch.tensor(self.arrays["moments"])))
        return torch.softmax(values / float(self.arrays["temperature"]) + self.offsets, dim=1)


def segnet_graph(shape: SegNetShape, frame: Frame, arrays: Arrays) -> onnx.ModelProto:
    return to_onnx(_FinishedSegNet(shape, arrays), frame.shape, [OUTPUT])


def head_graph(shape: HeadShape, arrays: Arrays) -> onnx.ModelProto:
    return trace(_FinishedHead(shape, arrays), {FEATURES: torch.zeros(1, shape.inputs)}, [OUTPUT])


def backbone_graph(description: Description) -> onnx.ModelProto:
    return onnx.load(load_backbone(description.backbone, description.patch).path)


def bundle(stages: dict[Stage, onnx.ModelProto]) -> onnx.ModelProto:
    """Each stage runs only when it is chosen, and gives an output of its own name."""
    nodes = []
    for stage, model in stages.items():
        nothing = _constant(f"{stage}/nothing", np.zeros(0, np.float32))
        idle = helper.make_graph([nothing], f"no {stage}", [], [_floats(*nothing.output)])
        nodes += [
            _constant(f"{stage}/number", np.array(STAGES.index(stage))),
            helper.make_node("Equal", [CHOICE, f"{stage}/number"], [f"{stage}/chosen"]),
            helper.make_node(
                "If",
                [f"{stage}/chosen"],
                [stage],
                then_branch=_branch(stage, model),
                else_branch=idle,
            ),
        ]
    inputs = [
        helper.make_tensor_value_info(CHOICE, TensorProto.INT64, []),
        helper.make_tensor_value_info(INPUT, TensorProto.UINT8, [1, "height", "width", 3]),
        helper.make_tensor_value_info(FEATURES, TensorProto.FLOAT, [1, "features"]),
    ]
    graph = helper.make_graph(nodes, "pipeline", inputs, list(map(_floats, stages)))
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)


def _branch(stage: Stage, model: onnx.ModelProto) -> onnx.GraphProto:
    """The model, fed from the whole graph's input, with its outputs end to end."""
    graph = compose.add_prefix_graph(model.graph, f"{stage}/own/")
    (given,), outputs = graph.input, [output.name for output in graph.output]
    shape = np.array([side.dim_value for side in given.type.tensor_type.shape.dim])
    nodes = [
        _constant(f"{stage}/shape", shape),
        helper.make_node("Reshape", [TAKES[stage], f"{stage}/shape"], [given.name]),
        *graph.node,
        helper.make_node("Concat", outputs, [f"{stage}/result"], axis=1),
    ]
    return helper.make_graph(nodes, stage, [], [_floats(f"{stage}/result")], graph.initializer)


def _constant(name: str, value: NDArray[Any]) -> onnx.NodeProto:
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(value))


def _floats(name: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, None)
