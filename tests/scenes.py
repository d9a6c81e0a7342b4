"""Synthetic scenes: coloured shapes on noise, annotated with boxes or with masks."""

import numpy as np
from PIL import Image

CLASSES = ("block", "disc", "wedge")
MASK_CLASSES = ("background", *CLASSES)
VOID = 255

_COLOURS = np.array([(220, 50, 50), (50, 210, 60), (60, 80, 230)])
_EMPTY_EVERY = 7


def write_objects(folder, *, images=60, sites=3, size=(96, 64), seed=0):
    """YOLO: `site<N>/{images,labels}/`, or with `sites=0` just `images/` and `labels/`."""
    for home, name, boxes, _ in _write_scenes(folder, images, sites, size, seed, "labels"):
        lines = [
            f"{label} {(x1 + x2) / 2:.6f} {(y1 + y2) / 2:.6f} {x2 - x1:.6f} {y2 - y1:.6f}\n"
            for label, (x1, y1, x2, y2) in boxes
        ]
        (home / f"{name}.txt").write_text("".join(lines))
    (folder / "classes.txt").write_text("\n".join(CLASSES))
    return folder


def write_masks(folder, *, images=60, sites=3, size=(96, 64), seed=0):
    """The same scenes with `masks/`: values index `MASK_CLASSES`, and the top row is void."""
    for home, name, _, mask in _write_scenes(folder, images, sites, size, seed, "masks"):
        mask[0] = VOID
        Image.fromarray(mask).save(home / f"{name}.png")
    (folder / "classes.txt").write_text("\n".join(MASK_CLASSES))
    return folder


def draw_scene(rng, size, shapes):
    """An image, its (class, fractional corners) pairs and its mask. Shapes never overlap."""
    width, height = size
    image = rng.integers(20, 80, (height, width, 3))
    mask, boxes = np.zeros((height, width), np.uint8), []
    lane = width // max(shapes, 1)
    for place in range(shapes):
        label = int(rng.integers(len(CLASSES)))
        side = int(rng.uniform(0.55, 0.9) * min(lane, 0.6 * height))
        left = place * lane + int(rng.integers(lane - side + 1))
        top = int(rng.integers(1, height - side + 1))
        y, x = (np.mgrid[:side, :side] + 0.5) / side
        inside = [y > 0, np.hypot(x - 0.5, y - 0.5) <= 0.5, x <= y][label]
        window = np.s_[top : top + side, left : left + side]
        image[window][inside] = _COLOURS[label] + rng.integers(-20, 20, 3)
        mask[window][inside] = label + 1
        boxes.append((label, np.array([left, top, left + side, top + side]) / (size * 2)))
    return image.astype(np.uint8), boxes, mask


def _write_scenes(folder, images, sites, size, seed, annotations):
    rng = np.random.default_rng(seed)
    for number in range(images):
        home = folder / f"site{number % sites}" if sites else folder
        shapes = int(rng.integers(1, 4)) if (number + 1) % _EMPTY_EVERY else 0
        image, boxes, mask = draw_scene(rng, tuple(size), shapes)
        for inner in ("images", annotations):
            (home / inner).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(home / "images" / f"{number:04}.png")
        yield home / annotations, f"{number:04}", boxes, mask
