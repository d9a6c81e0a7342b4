"""A detector and a segmenter whose answers are known, and synthetic boards for them to see.

A board is 2 rows of 4 tiles. Each is dark, or one of `COLOURS`.
"""

import numpy as np
from live.live_examples import COLOURS, save_model
from onnx import TensorProto, helper
from PIL import Image

from fedflock.features.runtime import INPUT, OUTPUT
from fedflock.features.scenes import Frame
from fedflock.inference.cards import MaskCard, ObjectCard

FRAME = Frame(width=64, height=32)
SURE, FAINT = 200, 110
"""Brightnesses that the detector gives confidences of 0.98 and 0.38."""

_TAKES = helper.make_tensor_value_info(INPUT, TensorProto.UINT8, [1, *FRAME.shape])
_LOGITS = [
    helper.make_node("Cast", [INPUT], ["floats"], to=TensorProto.FLOAT),
    helper.make_node("Transpose", ["floats"], ["planes"], perm=[0, 3, 1, 2]),
    helper.make_node("Conv", ["planes", "kernel", "bias"], ["logits"]),
]


def tile_detector(path):
    nodes = [
        *_LOGITS,
        helper.make_node(
            "AveragePool", ["logits"], ["tiles"], kernel_shape=[16] * 2, strides=[16] * 2
        ),
        helper.make_node("Sigmoid", ["tiles"], [OUTPUT]),
        helper.make_node("Identity", ["grid"], ["corners"]),
    ]
    y, x = np.mgrid[:2, :4]
    weights = {
        "kernel": np.eye(3).reshape(3, 3, 1, 1) / 20,
        "bias": [-6] * 3,
        "grid": [[x / 4, y / 2, (x + 1) / 4, (y + 1) / 2]],
    }
    card = ObjectCard(labels=COLOURS, preprocessing=FRAME, threshold=0.5)
    gives = {OUTPUT: [1, 3, 2, 4], "corners": [1, 4, 2, 4]}
    return save_model(path, card, nodes, weights, _TAKES, gives)


def tile_segmenter(path, values=(0, 1, 2, 3)):
    nodes = [*_LOGITS, helper.make_node("Softmax", ["logits"], [OUTPUT], axis=1)]
    weights = {"kernel": np.eye(4, 3, -1).reshape(4, 3, 1, 1) / 20, "bias": [5, 0, 0, 0]}
    card = MaskCard(labels=["dark", *COLOURS], preprocessing=FRAME, values=values)
    return save_model(path, card, nodes, weights, _TAKES, {OUTPUT: [1, 4, 32, 64]})


def board(*tiles, side=16):
    """From each (row, column, colour, brightness)."""
    image = np.zeros((2, 4, 3), np.uint8)
    for row, column, colour, brightness in tiles:
        image[row, column, COLOURS.index(colour)] = brightness
    return image.repeat(side, 0).repeat(side, 1)


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def write_boards(folder, task, images=4):
    """Each has a red and a green tile, and is annotated with a blue one too, which is not there."""
    for number in range(images):
        column = number % 4
        seen = (0, column, "red", SURE + number), (1, 0, "green", SURE)
        save(folder / "images" / f"{number}.png", board(*seen))
        claimed = [*seen, (1, 3, "blue", SURE)]
        if task == "masks":
            mask = (board(*claimed) > 0) @ np.arange(1, 4)
            save(folder / "masks" / f"{number}.png", mask.astype(np.uint8))
        else:
            lines = [
                f"{COLOURS.index(colour)} {(x + 0.5) / 4} {(y + 0.5) / 2} 0.25 0.5\n"
                for y, x, colour, _ in claimed
            ]
            (folder / "labels").mkdir(exist_ok=True)
            (folder / "labels" / f"{number}.txt").write_text("".join(lines))
    (folder / "classes.txt").write_text("\n".join(["dark"] * (task == "masks") + COLOURS))
    return folder
