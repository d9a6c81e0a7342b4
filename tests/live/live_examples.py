"""Synthetic videos, and models whose answers are known."""

import json
import subprocess
from functools import cache

import cv2
import numpy as np
from onnx import TensorProto, helper, numpy_helper
from skimage import data
from synthetic import COMMAND

from fedflock.features.preprocessing import Preprocessing
from fedflock.features.runtime import FEATURES, INPUT, OUTPUT
from fedflock.features.windows import Windowing
from fedflock.inference.cards import CARD_KEY, ModelCard, SignalCard

COLOURS = ["red", "green", "blue"]
MOODS = ["angry", "happy", "sad"]
POSES = ["front", "left", "right"]
RATE = 20
FACE = 130


def save_model(path, card, nodes, weights, takes, shapes=None):
    shapes = shapes or {OUTPUT: [None, len(card.labels)]}
    gives = [helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in shapes.items()]
    constants = [numpy_helper.from_array(np.float32(v), name) for name, v in weights.items()]
    graph = helper.make_graph(nodes, "example", [takes], gives, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, {CARD_KEY: card.model_dump_json()})
    path.write_bytes(model.SerializeToString())
    return path


def colour_model(path, labels, crop="whole"):
    """Its three labels stand for red, green and blue."""
    preprocessing = Preprocessing(crop=crop, size=16, finder="cascade" if crop == "face" else None)
    nodes = [
        helper.make_node("Cast", [INPUT], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("Transpose", ["floats"], ["planes"], perm=[0, 3, 1, 2]),
        helper.make_node("Conv", ["planes", "kernel"], ["maps"]),
        helper.make_node("ReduceMean", ["maps"], ["logits"], axes=[2, 3], keepdims=0),
        helper.make_node("Softmax", ["logits"], [OUTPUT], axis=1),
    ]
    takes = helper.make_tensor_value_info(INPUT, TensorProto.UINT8, [1, *preprocessing.shape])
    card = ModelCard(labels=labels, preprocessing=preprocessing)
    return save_model(path, card, nodes, {"kernel": np.eye(3).reshape(3, 3, 1, 1) / 10}, takes)


def conductance_model(path, labels):
    """Its three labels stand for a skin conductance near 1, 5 and 9."""
    windowing = Windowing(channels=("eda",), window=2, features="paper")
    nodes = [
        helper.make_node("Gemm", [FEATURES, "slopes", "bias"], ["logits"]),
        helper.make_node("Softmax", ["logits"], [OUTPUT], axis=1),
    ]
    takes = helper.make_tensor_value_info(FEATURES, TensorProto.FLOAT, [None, 1])
    levels = np.array([1, 5, 9])
    weights = {"slopes": 2 * levels[None], "bias": -(levels**2)}
    return save_model(
        path, SignalCard(labels=labels, preprocessing=windowing), nodes, weights, takes
    )


def plain(colour):
    frame = np.full((48, 64, 3), 60, np.uint8)
    frame[..., COLOURS.index(colour)] = 200
    return frame


@cache
def _astronaut():
    return cv2.cvtColor(data.astronaut()[20:220, 125:325], cv2.COLOR_RGB2GRAY)


def scene(*faces):
    """A grey frame with the astronaut's head at each (left, colour[, side[, degrees]])."""
    frame = np.full((180, 320, 3), 128, np.uint8)
    for left, colour, side, degrees in ((*face, *(FACE, 0)[len(face) - 2 :]) for face in faces):
        turn = cv2.getRotationMatrix2D((100, 100), degrees, 1)
        head = cv2.warpAffine(_astronaut(), turn, (200, 200), borderValue=128)
        tint = np.where(np.array(COLOURS) == colour, 1, 0.6)
        head = cv2.resize(head, (side, side), interpolation=cv2.INTER_AREA)
        frame[20 : 20 + side, left : left + side] = head[..., None] * tint
    return frame


def jpeg(frame):
    return cv2.imencode(".jpg", frame[..., ::-1])[1].tobytes()


def write_video(path, frames):
    writer = cv2.VideoWriter(
        str(path), cv2.VideoWriter.fourcc(*"MJPG"), RATE, frames[0].shape[1::-1]
    )
    for frame in frames:
        writer.write(np.ascontiguousarray(frame[..., ::-1]))
    writer.release()
    return path


def start_watching(*arguments):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([*COMMAND, "watch", *map(str, arguments)], **pipes)


def parsed(text):
    return [json.loads(line) for line in text.splitlines()]


def labels_of(lines):
    return [line["label"] for line in lines]
