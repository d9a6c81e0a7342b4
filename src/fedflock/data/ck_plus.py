"""CK+ as published: sequences that run from a neutral face to the peak of an expression."""

from collections import defaultdict
from pathlib import Path

from fedflock.data.catalogue import Catalogue, Sample, Skipped
from fedflock.data.listing import File, Listing, list_folder
from fedflock.data.names import is_common_label
from fedflock.data.published import CK_PLUS
from fedflock.errors import FedflockError

_EMOTIONS: dict[float, str] = dict(
    enumerate(("neutral", "angry", "contempt", "disgust", "fear", "happy", "sad", "surprise"))
)
_PEAK_FRAMES = 3


def holds_sequences(listing: Listing) -> bool:
    """Tell the publisher's `S010/004/` folders from frames that were sorted into classes."""
    homes = {image.folders[:-2] for image in listing.images if _sequence_of(image)}
    return len(homes) == 1 and not any(map(is_common_label, homes.pop()))


def read_sequences(listing: Listing) -> Catalogue:
    """Take the last frames of each labelled sequence, and its first as neutral."""
    emotion_files = _find_emotion_files(listing)
    sequences: defaultdict[tuple[str, str], list[File]] = defaultdict(list)
    skipped: list[Skipped] = []
    for image in listing.images:
        if sequence := _sequence_of(image):
            sequences[sequence].append(image)
        else:
            skipped.append(Skipped(image.relative, "not in a CK+ sequence's folder"))

    samples: list[Sample] = []
    for sequence, (first, *later) in sequences.items():
        if sequence not in emotion_files:
            continue
        file = emotion_files[sequence]
        try:
            label = _EMOTIONS[float(Path(file.path).read_text(encoding="utf-8-sig"))]
        except (OSError, ValueError, KeyError):
            skipped.append(Skipped(file.relative, "does not hold one emotion code from 0 to 7"))
            continue
        subject, _ = sequence
        samples.append(Sample(first.path, "neutral", subject))
        samples += (Sample(frame.path, label, subject) for frame in later[-_PEAK_FRAMES:])
    note = (
        f"{len(sequences.keys() & emotion_files):,} of {len(sequences):,} sequences have a label; "
        f"each gives its last {_PEAK_FRAMES} frames, and its first as neutral."
    )
    return Catalogue(listing.root, "CK+", samples, skipped, [note])


def _sequence_of(file: File) -> tuple[str, str] | None:
    """Give the subject and sequence of a file that lies in their folders."""
    match = CK_PLUS.file.match(file.name.lower())
    if not match:
        return None
    sequence = match["subject"], match["sequence"]
    return sequence if tuple(name.lower() for name in file.folders[-2:]) == sequence else None


def _find_emotion_files(listing: Listing) -> dict[tuple[str, str], File]:
    beside = listing.root.parent / "Emotion"
    found = _emotion_files_in(listing)
    if not found and beside.is_dir():
        found = _emotion_files_in(list_folder(beside))
    if not found:
        raise FedflockError(
            f"{listing.root} holds CK+ sequences without their labels: "
            "unpack the Emotion folder beside cohn-kanade-images."
        )
    return found


def _emotion_files_in(listing: Listing) -> dict[tuple[str, str], File]:
    return {
        sequence: file
        for file in listing.others
        if file.name.lower().endswith("_emotion.txt") and (sequence := _sequence_of(file))
    }
