"""One overview of the federation's data, from what each site says of its own."""

import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from fedflock.data.catalogue import NOUNS
from fedflock.data.overview import Overview
from fedflock.errors import FedflockError
from fedflock.runs.holdings import MAX_LABELS
from fedflock.runs.networked.setup import SiteData


def combine(
    data: Mapping[str, SiteData], renames: Mapping[str, str], evaluating: Collection[str]
) -> Overview:
    sites = list(data.values())
    labels = sorted({renames.get(label, label) for site in sites for label in site.labels})
    if len(labels) > MAX_LABELS:
        raise FedflockError(
            f"The sites have {len(labels):,} labels between them, and the limit is "
            f"{MAX_LABELS:,}: check their layouts."
        )
    if len({site.task for site in sites}) > 1:
        kinds = ", ".join(f"{name} has {site.task}" for name, site in data.items())
        raise FedflockError(f"The sites hold different kinds of data ({kinds}): mend that.")
    task = sites[0].task
    channels = list(dict.fromkeys(name for site in sites for name in site.channels))
    largest_first = sorted(sites, key=lambda site: -site.samples)
    conventions = (zip(site.labels, site.mask_values, strict=False) for site in largest_first)
    return Overview(
        reading=f"{NOUNS[task]}s held at {len(sites)} sites",
        labels=labels,
        samples=sum(site.samples for site in sites),
        skipped=sum(site.skipped for site in sites),
        people=sum(site.people for site in sites) if all(s.people for s in sites) else 0,
        sites=len(sites),
        has_validation=any(s.has_validation for name, s in data.items() if name not in evaluating),
        has_test=bool(evaluating) or any(site.has_test for site in sites),
        short_side=int(_typical(sites, "short_side")),
        is_grey=all(site.is_grey for site in sites),
        shared_ids=False,
        task=task,
        channels=tuple(channels if task == "table" else sorted(channels)),
        stage_seconds=min(site.stage_seconds for site in sites),
        aspect=_typical(sites, "aspect"),
        small_object=_typical([s for s in sites if s.small_object] or sites, "small_object"),
        mask_values=mask_values(labels, renames, itertools.chain(*conventions))
        if task == "masks"
        else (),
    )


def mask_values(
    labels: Sequence[str], renames: Mapping[str, str], wishes: Iterable[tuple[str, int]]
) -> tuple[int, ...]:
    """Each label gets the first value wished for it that is still free, or else the lowest."""
    chosen: dict[str, int] = {}
    for label, value in wishes:
        if value not in chosen.values():
            chosen.setdefault(renames.get(label, label), value)
    free = (value for value in itertools.count() if value not in chosen.values())
    return tuple(chosen[label] if label in chosen else next(free) for label in labels)


def _typical(sites: Sequence[SiteData], fact: str) -> float:
    """That of the median sample's site."""
    values, samples = [getattr(site, fact) for site in sites], [site.samples for site in sites]
    return float(np.quantile(values, 0.5, weights=samples, method="inverted_cdf"))
