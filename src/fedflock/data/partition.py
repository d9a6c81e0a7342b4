"""Say which site holds each sample: as the data gives it, or by simulation."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from fedflock.arrays import Integers
from fedflock.data.catalogue import Sample

Method = Literal["given", "person", "stratified", "dirichlet"]


def assign_sites(
    samples: Sequence[Sample], cells: Integers, method: Method, count: int, alpha: float, seed: int
) -> tuple[list[str], Integers]:
    """The sites' names, and each sample's site. `alpha` is the Dirichlet concentration.

    Where `count` is a multiple of the sites that the data names, each of those is divided.
    """
    given, homes = np.unique([sample.site or "site" for sample in samples], return_inverse=True)
    if method == "given":
        return given.tolist(), homes
    if count == len(given) or count % len(given):
        given, homes = np.array(["site"]), np.zeros_like(homes)
    rng, each = np.random.default_rng([seed, 1]), count // len(given)
    sites = homes * each
    for rows in rows_of(homes, len(given)):
        sites[rows] += _simulate(
            [samples[row] for row in rows.tolist()], cells[rows], method, each, alpha, rng
        )
    numbers = [f"{number:0{len(str(each))}}" for number in range(1, each + 1)]
    return [f"{name} {number}" for name in given for number in numbers], sites


def rows_of(sites: Integers, count: int) -> list[Integers]:
    """Each site's samples, in order."""
    ends = np.bincount(sites, minlength=count).cumsum()
    return np.split(np.argsort(sites, kind="stable"), ends[:-1])


def _simulate(
    samples: Sequence[Sample],
    cells: Integers,
    method: Method,
    count: int,
    alpha: float,
    rng: np.random.Generator,
) -> Integers:
    labels = np.unique([sample.label for sample in samples], return_inverse=True)[1]
    if method == "person":
        people = np.unique([str(sample.subject) for sample in samples], return_inverse=True)[1]
        first_samples = np.unique(people, return_index=True)[1]
        sites = _take_turns([cells[first_samples]], count, rng)[people]
    elif method == "stratified":
        sites = _take_turns([labels, cells], count, rng)
    else:
        sites = np.empty(len(samples), dtype=np.int64)
        for label in range(labels.max() + 1):
            shares = rng.dirichlet(np.full(count, alpha))
            sites[labels == label] = rng.choice(count, np.count_nonzero(labels == label), p=shares)
    return sites


def _take_turns(strata: list[Integers], count: int, rng: np.random.Generator) -> Integers:
    """Deal in turn within the strata, so that every site gets its share of each."""
    order = np.lexsort([rng.random(len(strata[0])), *strata])
    sites = np.empty(len(order), dtype=np.int64)
    sites[order] = np.arange(len(order)) % count
    return sites
