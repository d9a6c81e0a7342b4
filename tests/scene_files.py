"""Write boxes in each format. A box is (class, x1, y1, x2, y2), in pixels counted from 0."""

import json
from xml.sax.saxutils import escape

import numpy as np
from PIL import Image

SIZE = (40, 20)


def put(root, files):
    """Each value is a file's text, its bytes, a mask's array, or None for an image of `SIZE`."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            noise = np.random.default_rng(list(name.encode())).integers(0, 256, (*SIZE[::-1], 3))
            content = noise.astype(np.uint8)
        if isinstance(content, np.ndarray):
            Image.fromarray(content).save(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def yolo(boxes, classes, size=SIZE):
    width, height = size
    return "".join(
        f"{classes.index(label)} {(x1 + x2) / 2 / width} {(y1 + y2) / 2 / height} "
        f"{(x2 - x1) / width} {(y2 - y1) / height}\n"
        for label, x1, y1, x2, y2 in boxes
    )


def voc(boxes, size=SIZE, extra=""):
    objects = "".join(
        f"<object><name>{escape(label)}</name>{extra}<bndbox><xmin>{x1 + 1}</xmin>"
        f"<ymin>{y1 + 1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>"
        for label, x1, y1, x2, y2 in boxes
    )
    stated = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation>{stated}{objects}</annotation>"


def coco(boxes_by_name, size=SIZE, fields=None, **flags):
    classes = sorted({box[0] for boxes in boxes_by_name.values() for box in boxes})
    images = [
        {"id": number, "file_name": name, "width": size[0], "height": size[1]}
        | (fields or {}).get(name, {})
        for number, name in enumerate(boxes_by_name)
    ]
    annotations = [
        {"image_id": number, "category_id": 3 + classes.index(label)}
        | {"bbox": [x1, y1, x2 - x1, y2 - y1], **flags}
        for number, boxes in enumerate(boxes_by_name.values())
        for label, x1, y1, x2, y2 in boxes
    ]
    categories = [{"id": 3 + place, "name": name} for place, name in enumerate(classes)]
    return json.dumps({"images": images, "annotations": annotations, "categories": categories})


def boxes_of(catalogue, size=SIZE):
    """By each image's path within the data set."""
    scale = np.array(size * 2)
    return {
        sample.path.removeprefix(f"{catalogue.root}/"): [
            (box.label, *(box[1:5] * scale).round(3).tolist()) for box in sample.boxes
        ]
        for sample in catalogue.samples
    }
