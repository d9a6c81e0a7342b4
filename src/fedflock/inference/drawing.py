"""Boxes, masks and captions on RGB images. A label has one colour wherever it is drawn."""

import colorsys
from collections.abc import Sequence

import cv2
import numpy as np

from fedflock.arrays import Integers, Pixels
from fedflock.features.scenes import Objects

Colour = tuple[int, int, int]

_FONT = cv2.FONT_HERSHEY_SIMPLEX
_GOLDEN_TURN = 0.618034
"""Steps of this share of the colour wheel keep any number of hues apart."""
_MASK_OPACITY = 0.5
_MOST_NAMED = 12


def label_colour(place: int) -> Colour:
    """Light enough for black text."""
    shade = colorsys.hsv_to_rgb((0.33 + place * _GOLDEN_TURN) % 1, 0.75 - place % 3 * 0.15, 1)
    red, green, blue = (round(255 * part) for part in shade)
    return red, green, blue


def draw_objects(image: Pixels, objects: Objects, labels: Sequence[str]) -> Pixels:
    """A copy with each box named. A confidence of 1, as annotations have, is not written."""
    picture = image.copy()
    height, width = picture.shape[:2]
    boxes = np.rint(objects.corners * (width, height, width, height)).astype(int).tolist()
    drawn = list(zip(boxes, objects.labels.tolist(), objects.confidences.tolist(), strict=True))
    thickness = max(1, round(min(height, width) / 300))
    for box, place, _ in drawn:
        cv2.rectangle(picture, box[:2], box[2:], label_colour(place), thickness)
    for box, place, confidence in reversed(drawn):  # The likeliest ends up on top.
        text = _name(labels, place) + ("" if confidence == 1 else f" {confidence:.0%}")
        write_caption(picture, text, box[:2], label_colour(place))
    return picture


def draw_mask(image: Pixels, places: Integers, labels: Sequence[str]) -> Pixels:
    """A copy tinted by each pixel's place in `labels`, with a key. -1 is void, and stays clear.

    `places` is stretched to the image if their sizes differ.
    """
    height, width = image.shape[:2]
    small = (places + np.uint16(1)).astype(np.uint16)
    stretched = cv2.resize(small, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
    slots = np.asarray(stretched, np.uint16)
    palette = np.array([(0, 0, 0), *map(label_colour, range(len(labels)))], np.uint8)
    tinted = cv2.addWeighted(
        image, 1 - _MASK_OPACITY, palette.take(slots, axis=0), _MASK_OPACITY, 0
    )
    picture = np.asarray(cv2.copyTo(tinted, (slots > 0).view(np.uint8), image.copy()), np.uint8)
    areas = np.bincount(slots.ravel(), minlength=len(palette))[1:]
    bottom = 0
    for place in sorted(np.argsort(-areas, kind="stable")[:_MOST_NAMED].tolist()):
        if areas[place]:
            bottom += _caption_height(picture)
            write_caption(picture, _name(labels, place), (0, bottom), label_colour(place))
    return picture


def write_caption(picture: Pixels, text: str, corner: Sequence[int], colour: Colour) -> None:
    """Black on `colour`, in place, standing on `corner` or as near to it as the picture allows."""
    text, scale = text.encode(errors="replace").decode(), _font_scale(picture)
    (width, _), below = cv2.getTextSize(text, _FONT, scale, 1)
    height = _caption_height(picture)
    left, bottom = max(0, min(corner[0], picture.shape[1] - width - 6)), max(corner[1], height)
    cv2.rectangle(picture, (left, bottom - height), (left + width + 6, bottom), colour, -1)
    cv2.putText(
        picture, text, (left + 3, bottom - below - 1), _FONT, scale, (0, 0, 0), 1, cv2.LINE_AA
    )


def _name(labels: Sequence[str], place: int) -> str:
    """OpenCV draws letters that its font lacks as question marks, so such names get a number."""
    return labels[place] if labels[place].isascii() else f"#{place} {labels[place]}"


def _font_scale(picture: Pixels) -> float:
    return max(0.35, int(picture.shape[0]) / 900)


def _caption_height(picture: Pixels) -> int:
    (_, above), below = cv2.getTextSize("Ag", _FONT, _font_scale(picture), 1)
    return above + below + 4
