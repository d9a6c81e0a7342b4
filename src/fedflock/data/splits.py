"""Deal samples into cells: numbered folds, and a validation and a test cell.

Cells are fixed once, by whoever holds the data. Requests name cells, never samples.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from fedflock.arrays import Integers
from fedflock.data.catalogue import Sample
from fedflock.records import Record

VALIDATION = -1
TEST = -2
DROPPED = -3

Cells = tuple[int, ...]
Unit = Literal["subject", "site", "sample"]


class SplitPlan(Record):
    """How to deal. A share is carved out only where the data gives no such part."""

    by: Unit
    folds: int = Field(ge=1)
    validation_share: float = Field(0, ge=0, lt=1)
    test_share: float = Field(0, ge=0, lt=1)
    seed: int = 0


class _Group(NamedTuple):
    """Samples that stay together: a person, a site, or the copies of one image."""

    key: str
    members: list[int]


def assign_cells(
    samples: Sequence[Sample], digests: Sequence[bytes], plan: SplitPlan, first_site: int = 0
) -> Integers:
    """Give each sample its cell, or DROPPED where a copy or its person lies in another.

    Sites that share nobody are dealt one by one, each from its own first fold, so that a site
    working alone, told its position as `first_site`, gets the cells that it would get here.
    """
    given = {"val": VALIDATION, "test": TEST}
    cells = np.array([given.get(sample.part or "", 0) for sample in samples])
    units = [
        _unit(sample, digest, plan.by) for sample, digest in zip(samples, digests, strict=True)
    ]
    taken = {unit for unit, cell in zip(units, cells, strict=True) if cell and plan.by != "site"}
    free = [index for index in np.flatnonzero(cells == 0).tolist() if units[index] not in taken]
    for position, groups in enumerate(_groups_by_site(samples, units, free, plan), first_site):
        for cell, group in _deal(groups, samples, plan, position):
            cells[group.members] = cell
    if plan.by != "sample" and samples[0].subject:
        _keep_in_one_cell(cells, [sample.subject for sample in samples])
    _keep_in_one_cell(cells, digests)
    return cells


def _unit(sample: Sample, digest: bytes, by: Unit) -> str:
    return digest.hex() if by == "sample" else str(getattr(sample, by))


def _groups_by_site(
    samples: Sequence[Sample], units: list[str], free: list[int], plan: SplitPlan
) -> list[list[_Group]]:
    members: dict[str, list[int]] = defaultdict(list)
    for index in free:
        members[units[index]].append(index)
    # A hash, not a shuffle, so that the order does not depend on how the files are listed.
    order = sorted(
        members, key=lambda key: hashlib.sha256(f"{plan.seed}/{key!a}".encode()).digest()
    )
    groups = [_Group(key, members[key]) for key in order]
    by_site: dict[str, list[_Group]] = defaultdict(list)
    for group in groups:
        sites = {samples[index].site or "" for index in group.members}
        if len(sites) > 1 and plan.by == "subject":
            return [groups]
        by_site[min(sites)].append(group)
    # A site with too few groups could not give to every cell.
    needed = plan.folds + bool(plan.validation_share) + bool(plan.test_share)
    if min(map(len, by_site.values()), default=0) < needed:
        return [groups]
    return [by_site[site] for site in sorted(by_site)]


def _deal(
    groups: list[_Group], samples: Sequence[Sample], plan: SplitPlan, position: int
) -> list[tuple[int, _Group]]:
    """Lay the groups out by their main label and deal along that line, which stratifies."""

    def main_label(group: _Group) -> str:
        if len(group.members) == 1:
            return samples[group.members[0]].label
        counts = Counter(samples[index].label for index in group.members)
        ((label, count),) = counts.most_common(1)
        return label if 2 * count > len(group.members) else ""

    line = sorted(groups, key=main_label)
    dealt = []
    for cell, share in ((TEST, plan.test_share), (VALIDATION, plan.validation_share)):
        if share and len(line) > 1:
            count = min(max(round(share * len(groups)), 1), len(line) - 1)
            picked = {int((step + 0.5) * len(line) / count) for step in range(count)}
            dealt += [(cell, line[place]) for place in sorted(picked)]
            line = [group for place, group in enumerate(line) if place not in picked]
    first = position * len(line)
    return dealt + [((first + place) % plan.folds, group) for place, group in enumerate(line)]


def _keep_in_one_cell(cells: Integers, keys: Sequence[Hashable]) -> None:
    """Test keeps what it holds, then validation, then the fold that holds most of it."""
    held: dict[Hashable, list[int]] = defaultdict(list)
    for key, cell in zip(keys, cells.tolist(), strict=True):
        if cell != DROPPED:
            held[key].append(cell)
    owners = {
        key: min(own) if min(own) < 0 or len(own) == 1 else Counter(own).most_common(1)[0][0]
        for key, own in held.items()
    }
    cells[cells != np.array([owners.get(key, DROPPED) for key in keys])] = DROPPED
