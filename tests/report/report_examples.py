"""Metrics of any shape, and a reader for the pages drawn from them."""

from html.parser import HTMLParser

import numpy as np

from fedflock.features.scenes import Objects
from fedflock.metrics.objects import tally_objects
from fedflock.metrics.pixels import tally_pixels
from fedflock.metrics.scores import summarise
from fedflock.metrics.tally import tally
from fedflock.runs.metrics import LabelMetrics, RunFacts
from fedflock.runs.scoring import FoldTally, scoring_for


def example_metrics(labels=("cat", "dog"), sites=("north", "south"), trials=3, **changes):
    """Of made-up scores. The second trial fails, and every third trains longer."""
    rng = np.random.default_rng(0)
    truth = np.arange(30 * len(labels)) % len(labels)
    logits = rng.normal(size=(len(truth), len(labels))) + 2.5 * np.eye(len(labels))[truth]
    total = tally(logits, truth, np.arange(len(truth)) % 7) | {"faces_missing": np.array(0)}
    scores = summarise(total, labels, 35).model_dump()
    return LabelMetrics.model_validate(scores | _facts(labels, sites, trials, rng) | changes)


def example_scene_metrics(task, labels=("cat", "dog"), **changes):
    """One image, of which the model gets the first label right and misses the others."""
    places, everyone = np.arange(len(labels)), np.arange(1)
    if task == "objects":
        truth = Objects(np.tile([0, 0, 0.5, 0.5], (len(labels), 1)), places, np.ones(len(labels)))
        found = Objects(*(values[:1] for values in truth))
        total = tally_objects([found], [(truth, places < 0)], len(labels), everyone)
    else:
        total = tally_pixels([(0 * places, places)], len(labels), everyone)
    facts = _facts(labels, ("north", "south"), 3, np.random.default_rng(0))
    facts["data"] |= {"task": task, "people": 0}
    facts |= {"preprocessing": {"width": 96, "height": 64}, **changes}
    return scoring_for(task).metrics(RunFacts(**facts), [FoldTally(total, 0.4)], 0.4)


def _facts(labels, sites, trials, rng):
    losses = [{2: 1 + rng.random()} | ({} if n % 3 else {6: rng.random()}) for n in range(trials)]
    return {
        "protocol": "unseen people, one test split",
        "unseen_people": True,
        "fold_accuracies": [0.9],
        "learner": "network",
        "model": "A network",
        "preprocessing": {"crop": "whole", "size": 16, "grey": True, "finder": None},
        "data": {
            "reading": "class folders",
            "labels": list(labels),
            "samples": 150 * len(labels),
            "people": 35,
            "sites": len(sites),
            "skipped": 0,
            "dropped": 0,
            "training": 120 * len(labels),
        },
        "sites": [
            {"name": name, "samples": 9, "federated": rng.random(), "alone": None if n else 0.5}
            for n, name in enumerate(sites)
        ],
        "baseline": {"samples": 9, "federated": 0.75, "alone": 0.5, "note": "Trained alone."},
        "search": {
            "method": "tpe",
            "objective": "calibrated log loss",
            "chosen": {"network.learning_rate": 0.001},
            "trials": [
                {
                    "point": {"network.learning_rate": 0.001 * (n + 1)},
                    "losses": {2: None} if n == 1 else losses[n],
                }
                for n in range(trials)
            ],
            "validation_accuracy": 0.8,
        },
        "curve": [
            {"round": n, "training_loss": 3 / n, "validation_loss": 2 / n, "validation_accuracy": 1}
            for n in (2, 4, 6)
        ],
        "cost": {
            "seconds": 12,
            "images_trained": 1000,
            "bytes_to_sites": 1_500_000,
            "bytes_from_sites": 500_000,
            "exchanges": 40,
            "model_bytes": 999_700,
            "resumed": False,
        },
        "notes": [],
    }


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.rows, self._texts = [], [], [], []
        self._in_cell = False
        self.feed(html)
        self.text = " ".join("".join(self._texts).split())

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes += attrs
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")
            self._in_cell = True

    def handle_endtag(self, tag):
        self._in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        self._texts.append(data)
        if self._in_cell:
            self.rows[-1][-1] += data
