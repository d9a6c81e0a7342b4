"""A graph with its convolutions in int8."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

import onnx
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from fedflock.arrays import Pixels
from fedflock.features.runtime import INPUT


def is_int8(graph: onnx.ModelProto) -> bool:
    return any(node.op_type == "QuantizeLinear" for node in graph.graph.node)


def to_int8(graph: onnx.ModelProto, examples: Sequence[Pixels]) -> bytes:
    """The examples, already preprocessed, set the range of each layer."""
    logging.disable(logging.WARNING)  # It advises on the root logger.
    try:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "int8.onnx"
            quantize_static(
                graph,
                path,
                _Examples(examples),
                op_types_to_quantize=["Conv", "Relu", "MaxPool"],
                per_channel=True,
                reduce_range=True,  # Full-range weights saturate on processors without VNNI.
                activation_type=QuantType.QUInt8,
                weight_type=QuantType.QInt8,
            )
            return path.read_bytes()
    finally:
        logging.disable(logging.NOTSET)


class _Examples(CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, examples: Sequence[Pixels]) -> None:
        self._feeds = ({INPUT: pixels[None]} for pixels in examples)

    def get_next(self) -> dict[str, Pixels] | None:
        return next(self._feeds, None)
