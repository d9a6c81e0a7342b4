"""What the sites' counts settle before anything trains: the folds, and what may be claimed."""

import hashlib
from dataclasses import dataclass

from fedflock.checkpoints import Checkpoint
from fedflock.data.overview import Overview
from fedflock.federation.seam import Federation
from fedflock.learners.census import CountSamples
from fedflock.runs.design import (
    Design,
    absent_labels,
    describe,
    make_design,
    plan_split,
    possible_cells,
)
from fedflock.runs.metrics import DataFacts
from fedflock.settings import Settings


@dataclass(frozen=True)
class Survey:
    design: Design
    protocol: str
    unseen_people: bool
    unseen_sites: bool
    test_key: str | None
    """Identifies test data that the exported model will never have seen, if there is any."""
    data: DataFacts
    notes: list[str]


def take_survey(
    settings: Settings,
    data: Overview,
    fingerprint: str,
    federation: Federation,
    start: Checkpoint | None,
) -> Survey:
    plan, account = plan_split(settings, data), federation.account()
    census = {cell: federation.total(CountSamples(cells=(cell,))) for cell in possible_cells(plan)}
    counts = {cell: round(float(reply["samples"])) for cell, reply in census.items()}
    design = make_design(settings, tuple(cell for cell, count in counts.items() if count))
    test_key = hashlib.sha256(f"{fingerprint}/{plan}".encode()).hexdigest()
    is_unseen = start is None or start.facts["test_key"] == test_key
    by_people = settings.split != "sample" and data.people > 0 and data.shared_ids
    return Survey(
        design=design,
        protocol=describe(settings, data, design, start_saw_test=not is_unseen),
        unseen_people=is_unseen and by_people,
        unseen_sites=is_unseen and settings.split == "site",
        test_key=test_key if is_unseen and design.fits == 1 else None,
        data=DataFacts(
            task=data.task,
            reading=data.reading,
            labels=data.labels,
            samples=data.samples,
            people=data.people,
            sites=len(federation.names),
            skipped=data.skipped,
            dropped=data.samples - (account.samples if account else sum(counts.values())),
            training=sum(counts[cell] for cell in design.final),
        ),
        notes=absent_labels(data, design, {cell: each["labels"] for cell, each in census.items()}),
    )
