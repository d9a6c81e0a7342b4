"""The rules that hold for every catalogue, whichever layout it was read from."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Literal

from fedflock.data.catalogue import NOUNS, SCENE_TASKS, Catalogue, Sample, Skipped
from fedflock.data.names import fold
from fedflock.data.published import recognise
from fedflock.data.scenes.labels import relabel_scenes
from fedflock.data.strays import can_leave_out
from fedflock.errors import FedflockError


def tidy(catalogue: Catalogue, label_map: Mapping[str, str]) -> Catalogue:
    """Rename labels, and leave subject, site and part given for all samples or for none."""
    if not catalogue.samples:
        skipped = catalogue.skipped
        cause = ": ".join(skipped[0]) if skipped else "it lists nothing with a label"
        raise FedflockError(
            f"{catalogue.root}, read as {catalogue.reading}, has no usable sample ({cause})."
        )
    catalogue = _subjects_from_names(_rename_labels(catalogue, label_map))
    catalogue = _complete_parts(_all_or_none(_all_or_none(catalogue, "subject"), "site"))
    return _amend(catalogue, catalogue.samples, *_lookalikes(catalogue.samples))


def _amend(catalogue: Catalogue, samples: list[Sample], *notes: str) -> Catalogue:
    return replace(catalogue, samples=samples, notes=[*catalogue.notes, *notes])


def _rename_labels(catalogue: Catalogue, label_map: Mapping[str, str]) -> Catalogue:
    renames: dict[str, str] = {}
    for old, new in label_map.items():
        if renames.setdefault(fold(old), fold(new)) != fold(new):
            raise FedflockError(f"The label map renames {fold(old)!r} in two ways: keep one.")
    relabel = relabel_scenes if catalogue.task in SCENE_TASKS else _relabel
    renamed = relabel(catalogue, renames)
    # Not an error: one map serves all sites, and a site may lack a label.
    if renames and (absent := renames.keys() - catalogue.labels):
        note = f"The label map names labels not found here: {', '.join(sorted(absent))}."
        return _amend(renamed, renamed.samples, note)
    return renamed


def _relabel(catalogue: Catalogue, renames: Mapping[str, str]) -> Catalogue:
    samples = [
        sample if label == sample.label else replace(sample, label=label)
        for sample in catalogue.samples
        if (label := renames.get(sample.label, sample.label))
    ]
    if not samples:
        raise FedflockError("The label map drops every label: keep at least one.")
    notes = []
    if dropped := len(catalogue.samples) - len(samples):
        notes.append(f"The label map drops {dropped:,} of {len(catalogue.samples):,} samples.")
    return _amend(catalogue, samples, *notes)


def _subjects_from_names(catalogue: Catalogue) -> Catalogue:
    """Keep a published set's people apart even where a manifest or template omits them."""
    if any(sample.subject for sample in catalogue.samples):
        return catalogue
    names = [sample.path.rpartition(os.sep)[2] for sample in catalogue.samples]
    naming = recognise(names)
    if not naming or not all(map(naming.subject_in, names)):
        return catalogue
    samples = [
        replace(sample, subject=naming.subject_in(name))
        for sample, name in zip(catalogue.samples, names, strict=True)
    ]
    return _amend(catalogue, samples, f"Subjects come from the {naming.title} file names.")


def _all_or_none(catalogue: Catalogue, field: Literal["subject", "site"]) -> Catalogue:
    """A sample without its subject could put that person on both sides of a split."""
    known = [sample for sample in catalogue.samples if getattr(sample, field)]
    unknown = [sample for sample in catalogue.samples if not getattr(sample, field)]
    if not known or not unknown:
        return catalogue
    names = [sample.path.removeprefix(f"{catalogue.root}{os.sep}") for sample in unknown]
    noun = NOUNS[catalogue.task]
    if not can_leave_out(unknown, known):
        raise FedflockError(
            f"The {field} is missing for {len(unknown):,} of {len(catalogue.samples):,} {noun}s, "
            f"such as {names[0]}: give it for all of them or for none."
        )
    strays = [Skipped(name, f"no {field}, unlike the other {noun}s") for name in names]
    return replace(catalogue, samples=known, skipped=[*catalogue.skipped, *strays])


def _complete_parts(catalogue: Catalogue) -> Catalogue:
    unassigned = sum(sample.part is None for sample in catalogue.samples)
    if unassigned in (0, len(catalogue.samples)):
        return catalogue
    samples = [replace(sample, part=sample.part or "train") for sample in catalogue.samples]
    return _amend(catalogue, samples, f"Samples with no split ({unassigned:,}) count as train.")


def _lookalikes(samples: list[Sample]) -> Iterator[str]:
    """Point out names such as `p_1` and `p-1`, which may or may not mean the same."""
    for field in ("label", "subject", "site"):
        seen: dict[str, str] = {}
        for name in sorted({getattr(sample, field) or "" for sample in samples}):
            first = seen.setdefault(re.sub(r"(?<=\w)[-_. ]+", " ", name).rstrip(), name)
            if first != name:
                yield (
                    f"The {field}s {first!r} and {name!r} are kept apart; "
                    "spell them alike if they are the same."
                )
                break
