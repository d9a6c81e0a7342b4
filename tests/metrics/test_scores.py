import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics

from fedflock.federation.seam import add_up
from fedflock.metrics.scores import summarise
from fedflock.metrics.tally import calibrate, tally


def scores_of(logits, labels, people, sites=1):
    homes = [people % sites == site for site in range(sites)]
    total = add_up(tally(logits[rows], labels[rows], people[rows]) for rows in homes)
    names = "abc"[: logits.shape[1]]
    return summarise(total | {"faces_missing": np.array(0)}, names, len(set(people)))


def test_summed_sites_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 300, p=[0.6, 0.3, 0.1])
    logits = rng.normal(size=(300, 3)) + np.eye(3)[labels]
    scores, guesses = scores_of(logits, labels, np.arange(300) // 10, sites=4), logits.argmax(1)
    assert scores.confusion == metrics.confusion_matrix(labels, guesses).tolist()
    assert scores.macro_f1 == pytest.approx(metrics.f1_score(labels, guesses, average="macro"))
    assert scores.balanced_accuracy == pytest.approx(
        metrics.balanced_accuracy_score(labels, guesses)
    )
    assert scores.log_loss == pytest.approx(metrics.log_loss(labels, softmax(logits, axis=1)))
    assert scores.rmse == pytest.approx(
        metrics.root_mean_squared_error(np.eye(3)[labels].ravel(), softmax(logits, axis=1).ravel())
    )
    (negatives, false), _ = metrics.multilabel_confusion_matrix(labels, guesses).transpose(1, 2, 0)
    assert scores.false_positive_rate == pytest.approx(np.mean(false / (false + negatives)))


def test_the_interval_matches_resampling_people():
    rng = np.random.default_rng(0)
    right = rng.random((60, 50)) < rng.beta(4, 2, (60, 1))
    logits = np.eye(2)[right.ravel().astype(int)]
    scores = scores_of(logits, np.ones(3000, int), np.arange(3000) // 50)
    resampled = rng.choice(right.mean(axis=1), (5000, 60)).mean(axis=1)
    assert scores.interval == pytest.approx(np.quantile(resampled, [0.025, 0.975]), abs=0.006)
    by_frame = scores_of(logits, np.ones(3000, int), np.arange(3000))
    assert np.ptp(scores.interval) > 2 * np.ptp(by_frame.interval)


def test_one_person_gives_no_interval():
    assert scores_of(np.eye(2), np.arange(2), np.zeros(2, int)).interval == (0, 1)


def test_calibration_recovers_a_temperature():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (5000, 3))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    temperature, _ = calibrate(tally(4 * logits, labels, np.arange(5000)))
    assert temperature == pytest.approx(4, rel=0.11)
