"""Backbones and their heads as one ONNX graph, with every unused layer cut away."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import TensorProto, compose, helper, numpy_helper

from fedflock.arrays import Floats
from fedflock.features.backbones import Tap, load_backbone
from fedflock.features.preprocessing import Preprocessing
from fedflock.features.runtime import INPUT, OUTPUT


def export_heads(
    preprocessing: Preprocessing, taps: Sequence[Tap], heads: Sequence[Floats]
) -> onnx.ModelProto:
    constants = {"start": [-1], "end": [-(2**31)], "width_axis": [2], "backwards": [-1]}
    weights = [numpy_helper.from_array(np.array(v, np.int64), k) for k, v in constants.items()]
    nodes = [helper.make_node("Slice", [INPUT, *constants], ["mirrored"])]
    backbones = list(dict.fromkeys(tap.source.backbone for tap in taps))
    features: dict[Tap, str] = {}
    for number, name in enumerate(backbones):
        model = onnx.load(load_backbone(name, preprocessing.size).path)
        graph = compose.add_prefix_graph(model.graph, f"{number}/")
        weights += graph.initializer
        for mirrored in (False, True):
            # Both passes share the weights; only what they compute needs names of its own.
            suffix = "/mirrored" if mirrored else ""
            renamed = {out: out + suffix for node in graph.node for out in node.output if out}
            renamed[f"{number}/{INPUT}"] = "mirrored" if mirrored else INPUT
            nodes += (_rewired(node, renamed) for node in graph.node)
            for tap in taps:
                if (tap.source.backbone, tap.source.mirrored) == (name, mirrored):
                    features[tap] = f"{number}/{tap.layer}{suffix}"

    matrix = np.concatenate([head[:-1] for head in heads]).astype(np.float32)
    bias = np.sum([head[-1] for head in heads], axis=0).astype(np.float32)
    weights += [numpy_helper.from_array(matrix, "matrix"), numpy_helper.from_array(bias, "bias")]
    nodes += [
        helper.make_node("Concat", [features[tap] for tap in taps], ["features"], axis=1),
        helper.make_node("Gemm", ["features", "matrix", "bias"], ["logits"]),
        helper.make_node("Softmax", ["logits"], [OUTPUT], axis=1),
    ]
    image = helper.make_tensor_value_info(INPUT, TensorProto.UINT8, [1, *preprocessing.shape])
    answer = helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, [1, len(bias)])
    whole = helper.make_model(
        helper.make_graph(nodes, "heads", [image], [answer], weights),
        opset_imports=model.opset_import,
        ir_version=model.ir_version,
    )
    return onnx.utils.Extractor(whole).extract_model([INPUT], [OUTPUT])


def _rewired(node: onnx.NodeProto, renamed: dict[str, str]) -> onnx.NodeProto:
    copy = helper.make_node(
        node.op_type,
        [renamed.get(name, name) for name in node.input],
        [renamed.get(name, name) for name in node.output],
    )
    copy.attribute.extend(node.attribute)
    return copy
