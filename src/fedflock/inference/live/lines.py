"""What `watch` reports: plain dictionaries, each of which is printed as a line of JSON."""

from typing import Literal, NotRequired, TypedDict, cast

from fedflock.inference.live.sight import Face, Sighting
from fedflock.inference.live.video import Frame
from fedflock.inference.model import Answer, detections

Status = Literal["ok", "no face", "no object", "no signal", "no face or signal"]


class Verdict(TypedDict):
    status: Status
    label: str | None
    confidence: float | None


class FaceEntry(TypedDict):
    id: int
    box: list[int]
    """x1, y1, x2, y2 in pixels, within the frame."""
    label: str
    confidence: float
    held: bool


class ObjectEntry(TypedDict):
    box: list[int]
    label: str
    confidence: float


class Line(Verdict):
    time_s: float
    frame: NotRequired[int]
    faces: NotRequired[list[FaceEntry]]
    objects: NotRequired[list[ObjectEntry]]
    shares: NotRequired[dict[str, float]]
    signals: NotRequired[Verdict]
    fused: NotRequired[Verdict]


def verdict(answer: Answer | None, otherwise: Status) -> Verdict:
    if answer is None:
        return {"status": otherwise, "label": None, "confidence": None}
    return {"status": "ok", "label": answer.label, "confidence": round(answer.confidence, 4)}


def frame_line(frame: Frame, sighting: Sighting, labels: list[str]) -> Line:
    when = {"time_s": round(frame.time_s, 3), "frame": frame.number}
    faces = [_face_entry(face, frame) for face in sighting.faces]
    said = verdict(sighting.answer, "no face" if sighting.objects is None else "no object")
    line = cast(Line, {**when, **said, "faces": faces})
    if sighting.objects is not None:
        height, width = frame.pixels.shape[:2]
        line["objects"] = [
            {"box": [*map(round, box)], "label": label, "confidence": round(confidence, 4)}
            for label, confidence, *box in detections(sighting.objects, labels, width, height)
        ]
    if sighting.places is not None and sighting.answer:
        shares = zip(labels, sighting.answer.probabilities.tolist(), strict=True)
        line["shares"] = {label: round(share, 4) for label, share in shares}
    return line


def signal_line(time_s: float, answer: Answer | None) -> Line:
    return cast(Line, {"time_s": round(time_s, 3), **verdict(answer, "no signal")})


def in_words(said: Verdict) -> str:
    return said["label"] or said["status"]


def _face_entry(face: Face, frame: Frame) -> FaceEntry:
    rows, columns = frame.pixels.shape[:2]
    x, y, width, height = face.box
    corners = max(x, 0), max(y, 0), min(x + width, columns), min(y + height, rows)
    return {
        "id": face.number,
        "box": [round(corner) for corner in corners],
        "label": face.answer.label,
        "confidence": round(face.answer.confidence, 4),
        "held": face.is_held,
    }
