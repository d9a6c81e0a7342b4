"""What an image model sees in a run of frames: a label for each face or the whole, or a scene."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from fedflock.arrays import Floats, Integers, Pixels
from fedflock.features.faces import Box, FinderName, face_finder
from fedflock.features.scenes import Objects
from fedflock.inference.live.framing import FaceFraming, label_for_ahead
from fedflock.inference.live.tracking import FaceTracker
from fedflock.inference.live.video import Frame
from fedflock.inference.model import Answer, MaskModel, Model, ObjectModel

_HOLD_S = 2.0
_HOLD_POSE_S = 10.0
"""Finders miss turned heads, which are the very thing that a pose model watches for."""
_REUSE_S = 0.125
_UNCHANGED = 16
"""The mean difference, in grey levels, below which two inputs count as the same."""


class Face(NamedTuple):
    number: int
    box: Box
    is_held: bool
    answer: Answer


class Sighting(NamedTuple):
    answer: Answer | None
    """Of the whole frame, its first face or its likeliest object. None if there is no such."""
    faces: Sequence[Face] = ()
    objects: Objects | None = None
    places: Integers | None = None
    """Of a segmenter: each pixel's place in its labels, at the model's own size."""


Sight = Callable[[Frame], Sighting]


class FrameSight:
    """Shows the model the whole frame, as `predict` would."""

    def __init__(self, model: Model, smooth_s: float, *, thorough: bool) -> None:
        self._prepare = model.card.preprocessing
        self._opinion = _Opinion(model, smooth_s, thorough)

    def __call__(self, frame: Frame) -> Sighting:
        pixels, face_missing = self._prepare(frame.pixels)
        return Sighting(None if face_missing else self._opinion(pixels, frame.time_s))


class FaceSight:
    """Shows the model each face."""

    def __init__(
        self, model: Model, smooth_s: float, finder: FinderName, *, thorough: bool
    ) -> None:
        hold_s = _HOLD_POSE_S if label_for_ahead(model.labels) else _HOLD_S
        self._track = FaceTracker(face_finder(finder), hold_s, search_always=thorough)
        self._prepare = FaceFraming(model.labels, model.card.preprocessing, finder)
        self._new_opinion = partial(_Opinion, model, smooth_s, thorough)
        self._opinions: dict[int, _Opinion] = {}

    def __call__(self, frame: Frame) -> Sighting:
        tracks = self._track(frame.pixels, frame.time_s)
        self._opinions = {
            track.number: self._opinions.get(track.number) or self._new_opinion()
            for track in tracks
        }
        faces = []
        for track in tracks:
            pixels = self._prepare(frame.pixels, track.box)
            answer = self._opinions[track.number](pixels, frame.time_s)
            faces.append(Face(track.number, track.box, track.is_held, answer))
        return Sighting(faces[0].answer if faces else None, faces)


def see_objects(model: ObjectModel, least: float | None, frame: Frame) -> Sighting:
    objects = model.objects(frame.pixels, model.card.threshold if least is None else least)
    likeliest = np.zeros(len(model.labels))
    np.maximum.at(likeliest, objects.labels, objects.confidences)
    return Sighting(model.answer(likeliest) if len(objects.labels) else None, objects=objects)


def see_pixels(model: MaskModel, frame: Frame) -> Sighting:
    """The answer's probabilities are the labels' shares of the frame."""
    shown = model.card.preprocessing
    places = model.places(frame.pixels, (shown.width, shown.height))
    shares = np.bincount(places.ravel(), minlength=len(model.labels)) / places.size
    return Sighting(model.answer(shares), places=places)


class _Opinion:
    """A moving average of one subject's probabilities. The model rests while little changes."""

    def __init__(self, model: Model, smooth_s: float, thorough: bool) -> None:
        self._model, self._smooth_s = model, smooth_s
        self._reuse_s = 0 if thorough else _REUSE_S
        self._judged: tuple[float, Pixels, Floats] | None = None
        self._average: tuple[float, Floats] | None = None

    def __call__(self, pixels: Pixels, time_s: float) -> Answer:
        probabilities = self._judge(pixels, time_s)
        if self._average and self._smooth_s:
            then_s, average = self._average
            kept = math.exp((then_s - time_s) / self._smooth_s)
            probabilities = kept * average + (1 - kept) * probabilities
        self._average = time_s, probabilities
        return self._model.answer(probabilities)

    def _judge(self, pixels: Pixels, time_s: float) -> Floats:
        if self._judged:
            then_s, then, probabilities = self._judged
            if time_s - then_s < self._reuse_s and cv2.absdiff(pixels, then).mean() < _UNCHANGED:
                return probabilities
        probabilities = self._model.probabilities(pixels)
        self._judged = time_s, pixels, probabilities
        return probabilities
