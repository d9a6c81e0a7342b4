"""Synthetic inputs of any size, for `scale.py`. Each is learnable, and no two samples are alike."""

import json
from pathlib import Path

import cv2
import numpy as np

_BOXES = 8
_STAGE_SECONDS = 600
_PEOPLE = 4


def _picture(rng: np.random.Generator, label: int, width: int, height: int) -> np.ndarray:
    """Soft noise about a pattern that the label fixes."""
    pattern = np.random.default_rng(label).integers(0, 128, (4, 4, 3)).repeat(4, 0).repeat(4, 1)
    coarse = (pattern + rng.integers(0, 128, (16, 16, 3))).astype(np.uint8)
    return cv2.resize(coarse, (width, height))


def _save(path: Path, pixels: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), pixels)


def write_images(
    folder: Path, count: int, classes: int = 10, size: tuple[int, int] = (32, 32)
) -> None:
    rng = np.random.default_rng(0)
    for number in range(count):
        label = number % classes
        _save(folder / f"c{label}" / f"{number}.jpg", _picture(rng, label, *size))


def write_scenes(folder: Path, count: int, size: tuple[int, int], *, masks: bool = False) -> None:
    """Coloured squares, as COCO boxes or as masks."""
    rng, (width, height) = np.random.default_rng(0), size
    images, boxes, side = [], [], height // 6
    for number in range(count):
        image, mask = _picture(rng, 0, width, height) // 2, np.zeros((height, width), np.uint8)
        for x, y, label in rng.integers(0, (width - side, height - side, 3), (_BOXES, 3)).tolist():
            image[y : y + side, x : x + side, label] = 255
            mask[y : y + side, x : x + side] = label + 1
            boxes.append({"image_id": number, "category_id": label, "bbox": [x, y, side, side]})
        _save(folder / "images" / f"{number}.jpg", image)
        images.append(
            {"id": number, "file_name": f"{number}.jpg", "width": width, "height": height}
        )
        if masks:
            _save(folder / "masks" / f"{number}.png", mask)
    if not masks:
        categories = [{"id": label, "name": f"c{label}"} for label in range(3)]
        content = {"images": images, "annotations": boxes, "categories": categories}
        (folder / "instances.json").write_text(json.dumps(content))


def write_recordings(folder: Path, hours: float) -> None:
    """Three channels at 4 Hz. Half the people have an E4 export, and half one CSV file."""
    rng, seconds, lines = np.random.default_rng(0), round(hours * 3600), []
    times = np.arange(0, seconds, 0.25)
    for person in range(_PEOPLE):
        is_tense = (times // _STAGE_SECONDS % 2)[:, None]
        values = (
            (70, 3, 33) + is_tense * (4, 0.2, 0) + rng.normal(0, (8, 0.5, 0.1), (len(times), 3))
        )
        if person % 2:
            table, header = np.column_stack([times, values]), "time,hr,eda,temp"
            np.savetxt(folder / f"p{person}.csv", table, "%.3f", ",", header=header, comments="")
        else:
            (folder / f"p{person}").mkdir()
            for name, column in zip(("HR", "EDA", "TEMP"), values.T, strict=True):
                np.savetxt(folder / f"p{person}" / f"{name}.csv", [1.7e9, 4, *column], "%.3f")
        for stage, start in enumerate(range(0, seconds - _STAGE_SECONDS, _STAGE_SECONDS)):
            lines.append(f"p{person},s{stage % 2},{start},{start + _STAGE_SECONDS}")
    (folder / "labels.csv").write_text("\n".join(["subject,label,start_s,end_s", *lines]))


def write_table(folder: Path, rows: int, classes: int = 10, features: int = 16) -> None:
    rng, labels = np.random.default_rng(0), np.arange(rows) % classes
    values = rng.normal(size=(classes, features))[labels] + rng.normal(size=(rows, features))
    header = ",".join(["label", *(f"f{number}" for number in range(features))])
    table, formats = np.column_stack([labels, values]), ["c%d", *["%.4f"] * features]
    np.savetxt(folder / "table.csv", table, formats, ",", header=header, comments="")
