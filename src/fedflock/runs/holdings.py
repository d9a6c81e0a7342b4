"""Samples on this machine, and the sites that they make."""

import hashlib
import statistics
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from fedflock.data import read
from fedflock.data.catalogue import SCENE_TASKS, Catalogue
from fedflock.data.overview import Overview
from fedflock.data.partition import Method, assign_sites, rows_of
from fedflock.data.splits import SplitPlan, assign_cells
from fedflock.errors import FedflockError
from fedflock.features.store import ImageStore
from fedflock.features.vectors import VectorStore
from fedflock.federation.local import LocalFederation
from fedflock.learners.site import Site
from fedflock.progress import Progress
from fedflock.records import unless_auto
from fedflock.settings import Settings
from fedflock.settings.schema import MAX_SITES
from fedflock.settings.sources import trains_by_rounds
from fedflock.threads import cores

MAX_LABELS = 1000
_MOST_SITES_SUMMED = 8


class Holdings:
    """A `Source` whose sites are all in this process."""

    def __init__(
        self, data: Path, settings: Settings, progress: Progress, memory: int = 2**30
    ) -> None:
        options = settings.data
        catalogue = read(
            data,
            layout=options.layout or None,
            label_map=options.label_map,
            columns=options,
            paired=settings.learner == "forest",
            scenes=options,
        )
        _refuse_past_limits(data, catalogue)
        self.store: ImageStore | VectorStore
        if catalogue.task in ("images", *SCENE_TASKS):
            self.store = ImageStore(catalogue, progress, memory)
        else:
            self.store = VectorStore(catalogue, progress)
        store = self.store
        samples = store.samples
        if not (labels := replace(catalogue, samples=samples).labels):
            raise FedflockError(
                f"{data}, read as {catalogue.reading}, shows no class in any image: annotate some."
            )
        parts = {sample.part for sample in samples}
        self.overview = Overview(
            reading=catalogue.reading,
            labels=labels,
            samples=len(samples),
            skipped=len(store.skipped),
            people=len({sample.subject for sample in samples} - {None}),
            sites=len({sample.site for sample in samples} - {None}),
            has_validation="val" in parts,
            has_test="test" in parts,
            task=catalogue.task,
            **_particulars(store, labels),
        )
        self.fingerprint = _fingerprint(store)

    def as_one_site(
        self, settings: Settings, plan: SplitPlan, labels: Sequence[str], number: int = 0
    ) -> Site[Any]:
        """All the samples, dealt into cells. `labels` is the federation's agreed list."""
        samples, digests = self.store.samples, self.store.digests
        places = {label: place for place, label in enumerate(labels)}
        is_scene = self.overview.task in SCENE_TASKS
        who = [s.subject or digest.hex() for s, digest in zip(samples, digests, strict=True)]
        return Site(
            store=self.store,
            rows=np.arange(len(samples)),
            labels=np.array([0 if is_scene else places[sample.label] for sample in samples]),
            classes=len(labels),
            cells=assign_cells(samples, digests, plan, number),
            people=np.unique(who, return_inverse=True)[1],
            number=number,
            device=_device(settings),
            threads=unless_auto(settings.network.threads, cores()),
            places=places,
        )

    def open(self, settings: Settings, plan: SplitPlan) -> LocalFederation:
        whole = self.as_one_site(settings, plan, self.overview.labels)
        names, homes = assign_sites(
            self.store.samples,
            whole.cells,
            cast(Method, settings.partition.method),
            unless_auto(settings.sites, 1),
            settings.partition.alpha,
            settings.seed,
        )
        # Up to five cores this is 1 whatever the number of sites, so small machines agree exactly.
        threads = unless_auto(settings.network.threads, max(cores() // max(len(names), 3), 1))
        whole = replace(whole, threads=threads)
        sites = {
            name: replace(whole, rows=rows, number=number)
            for number, (name, rows) in enumerate(
                zip(names, rows_of(homes, len(names)), strict=True)
            )
        }
        # Sums over people are right only if no person is divided between sites.
        divided = len(np.unique(whole.people * len(names) + homes)) > whole.people.max() + 1
        pools = len(names) > _MOST_SITES_SUMMED or (divided and self.overview.people)
        return LocalFederation(
            sites, unless_auto(settings.workers, cores()), whole if pools else None
        )


def _refuse_past_limits(data: Path, catalogue: Catalogue) -> None:
    """Before any image or recording is decoded."""
    sites = {sample.site for sample in catalogue.samples}
    for noun, count, limit, remedy in (
        ("labels", len(catalogue.labels), MAX_LABELS, "drop labels with a label map"),
        ("sites", len(sites), MAX_SITES, "join small sites"),
    ):
        if count > limit:
            raise FedflockError(
                f"{data}, read as {catalogue.reading}, has {count:,} {noun} and the limit is "
                f"{limit:,}: check the layout, or {remedy}."
            )


def _fingerprint(store: ImageStore | VectorStore) -> str:
    facts = [(s.label, s.subject, s.site, s.part) for s in store.samples]
    digest = hashlib.sha256(ascii(facts).encode() + b"".join(store.digests))
    if isinstance(store, ImageStore) and store.catalogue.task in SCENE_TASKS:
        digest.update(ascii(store.catalogue.mask_labels).encode())
        for sample in store.samples:
            digest.update(ascii([tuple(box) for box in sample.boxes]).encode() + sample.mask_digest)
    return digest.hexdigest()


def _scene_particulars(store: ImageStore, labels: list[str]) -> dict[str, Any]:
    areas = [(b.x2 - b.x1) * (b.y2 - b.y1) for s in store.samples for b in s.boxes if not b.ignored]
    # Where a label map merges values, the lowest stands for them all.
    values = {label: value for value, label in reversed(store.catalogue.mask_labels.items())}
    return {
        "aspect": statistics.median_low(store.aspects),
        "small_object": float(np.quantile(np.sqrt(areas), 0.1)) if areas else 0.0,
        "mask_values": tuple(values[label] for label in labels if values),
    }


def _particulars(store: ImageStore | VectorStore, labels: list[str]) -> dict[str, Any]:
    if isinstance(store, ImageStore):
        facts = {"short_side": statistics.median_low(store.short_sides), "is_grey": store.is_grey}
        is_scene = store.catalogue.task in SCENE_TASKS
        return facts | (_scene_particulars(store, labels) if is_scene else {})
    shortest = min(store.catalogue.stage_seconds.values(), default=0)
    return {"channels": store.channels, "stage_seconds": int(shortest)}


def _device(settings: Settings) -> str:
    """Heads and forests run on ONNX Runtime's CPU kernels, as their exported model will."""
    needs_no_torch = not trains_by_rounds(settings.learner)
    if settings.device == "cpu" or (needs_no_torch and settings.device == "auto"):
        return "cpu"
    import torch

    if torch.cuda.is_available():
        torch.backends.cudnn.deterministic = True
        return "cuda"
    if settings.device == "cuda":
        raise FedflockError("PyTorch finds no CUDA device here: use --device cpu.")
    return "cpu"
