"""FER2013, a table of 48x48 faces, and FER+, which labels the same rows again by vote."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from fedflock.data.catalogue import Catalogue, Sample, Skipped
from fedflock.data.names import part_named
from fedflock.data.tables import Row, Table, open_table
from fedflock.errors import FedflockError

FACES_FILE = "fer2013.csv"
VOTES_FILE = "fer2013new.csv"

_SIDE = 48
_EMOTIONS = {
    "0": "angry",
    "1": "disgust",
    "2": "fear",
    "3": "happy",
    "4": "sad",
    "5": "surprise",
    "6": "neutral",
}
# In the publisher's order, which breaks ties.
_VOTE_COLUMNS = {
    "neutral": "neutral",
    "happiness": "happy",
    "surprise": "surprise",
    "sadness": "sad",
    "anger": "angry",
    "disgust": "disgust",
    "fear": "fear",
    "contempt": None,
    "unknown": None,
    "nf": None,
}


def open_faces(path: Path) -> Table:
    return open_table(path, ("emotion", "pixels"))


def read_fer2013(table: Table) -> Catalogue:
    """Read the faces. `Sample.row` is the table's row, so a malformed one stays black."""
    path = str(table.path)
    pixels = bytearray()
    samples: list[Sample] = []
    skipped: list[Skipped] = []
    for index, row in enumerate(table.rows()):
        face = _parse_face(row.cells["pixels"])
        pixels += face or bytes(_SIDE * _SIDE)
        label = _EMOTIONS.get(row.cells["emotion"])
        part = part_named(row.cells.get("usage", ""))
        if not face:
            problem = f"pixels are not {_SIDE * _SIDE:,} numbers from 0 to 255"
        elif not label:
            problem = "emotion is not a number from 0 to 6"
        elif "usage" in row.cells and not part:
            problem = "Usage is not Training, PublicTest or PrivateTest"
        else:
            samples.append(Sample(path, label, part=part, row=index))
            continue
        skipped.append(Skipped(table.where(row.line), problem))
    notes = []
    if table.path.name == FACES_FILE and table.path.with_name(VOTES_FILE).is_file():
        notes.append(f"These are the original labels; for FER+, give {VOTES_FILE} or the folder.")
    faces = np.frombuffer(pixels, dtype=np.uint8).reshape(-1, _SIDE, _SIDE)
    return Catalogue(table.path.parent, "FER2013", samples, skipped, notes, faces)


def read_fer_plus(votes_path: Path) -> Catalogue:
    """Label each face of the FER2013 table beside `votes_path` by its top vote."""
    faces_path = votes_path.with_name(FACES_FILE)
    if not faces_path.is_file():
        raise FedflockError(f"{votes_path} holds only FER+'s votes: put {FACES_FILE} beside it.")
    table = open_table(votes_path, _VOTE_COLUMNS)
    votes = list(table.rows())
    original = read_fer2013(open_faces(faces_path))
    faces = len(original.samples) + len(original.skipped)
    if len(votes) != faces:
        raise FedflockError(
            f"{VOTES_FILE} has {len(votes):,} rows and {FACES_FILE} has {faces:,}, so they "
            "cannot be paired: use both files as published."
        )
    by_row = {sample.row: sample for sample in original.samples}
    samples: list[Sample] = []
    skipped = list(original.skipped)
    dropped = 0
    for index, row in enumerate(votes):
        winner = _top_vote(row)
        if winner is None:
            skipped.append(Skipped(table.where(row.line), "votes are missing or not counts"))
        elif not (label := _VOTE_COLUMNS[winner]):
            dropped += 1
        elif index in by_row:
            samples.append(replace(by_row[index], label=label))
    notes = [
        f"Each face takes its top vote; {dropped:,} voted contempt, unknown or not a face are "
        f"left out. For the original labels, give {FACES_FILE} itself."
    ]
    return replace(original, reading="FER+", samples=samples, skipped=skipped, notes=notes)


def _parse_face(text: str) -> bytes | None:
    if not text:
        return None
    try:
        values = np.loadtxt([text], dtype=np.uint8, comments=None)
    except ValueError:
        return None
    return values.tobytes() if values.size == _SIDE * _SIDE else None


def _top_vote(row: Row) -> str | None:
    if row.overflows or not all(row.cells[column].isdecimal() for column in _VOTE_COLUMNS):
        return None
    winner = max(_VOTE_COLUMNS, key=lambda column: int(row.cells[column]))
    return winner if int(row.cells[winner]) else None
