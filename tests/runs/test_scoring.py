import numpy as np
import pytest
from report.report_examples import example_metrics, example_scene_metrics

from fedflock.features.scenes import Objects
from fedflock.metrics.objects import tally_objects
from fedflock.runs.folder import RunFolder
from fedflock.runs.metrics import RunFacts
from fedflock.runs.scoring import FoldTally, scoring_for

EXAMPLES = {
    "accuracy": example_metrics(),
    "map50": example_scene_metrics("objects"),
    "mean_iou": example_scene_metrics("masks"),
}


@pytest.mark.parametrize(("measure", "metrics"), EXAMPLES.items(), ids=EXAMPLES)
def test_stored_metrics_name_their_measure_and_come_back_whole(measure, metrics, tmp_path):
    RunFolder(tmp_path).finish(b"", "", metrics)
    stored = RunFolder(tmp_path).metrics()
    assert stored == metrics
    assert stored.measure == measure
    assert stored.model_dump()[measure] == stored.figure
    assert stored.headline() in repr(stored)
    assert len(repr(stored)) < 200


def test_each_fold_is_counted_at_its_own_threshold():
    box = np.array([[0, 0, 0.5, 0.5]]), np.array([0])
    truth = Objects(*box, np.ones(1)), np.zeros(1, bool)
    total = tally_objects([Objects(*box, np.array([0.3]))], [truth], 2, np.arange(1))
    facts = RunFacts(**{name: getattr(EXAMPLES["map50"], name) for name in RunFacts.model_fields})
    folds = [FoldTally(total, 0.2), FoldTally(total, 0.4)]
    metrics = scoring_for("objects").metrics(facts, folds, threshold=0.1)
    assert (metrics.map50, metrics.recall, metrics.threshold) == (1, 0.5, 0.1)
