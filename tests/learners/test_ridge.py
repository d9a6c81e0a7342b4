import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression, Ridge

from fedflock.federation.seam import add_up
from fedflock.learners.head import blend, ridge


def problem(count, width=12, classes=3):
    rng = np.random.default_rng(0)
    labels = np.arange(count) % classes
    features = rng.normal(size=(count, width)) + rng.normal(size=(classes, width))[labels]
    return (features * rng.uniform(0.5, 3, width)).astype(np.float32), labels


def centred_targets(labels):
    targets = np.eye(3)[labels]
    return targets - targets.mean(axis=0)


@pytest.mark.parametrize("sites", [1, 3, 40])
def test_summed_sites_equal_the_pooled_solution(sites):
    features, labels = problem(120)
    shares = np.array_split(np.random.default_rng(1).permutation(120), sites)
    weights = ridge.solve(add_up(ridge.sums(features, rows, labels, 3) for rows in shares), 0.1)
    standard = (features - features.mean(axis=0)) / features.std(axis=0)
    pooled = Ridge(alpha=0.1 * 120).fit(standard, centred_targets(labels))
    np.testing.assert_allclose(
        ridge.predict(weights, features), pooled.predict(standard), atol=1e-4
    )


def test_the_dual_form_equals_the_primal():
    features, labels = problem(9, width=30)
    primal = ridge.solve(ridge.sums(features, np.arange(9), labels, 3), 0.5)
    np.testing.assert_allclose(ridge.solve_locally(features, labels, 3, 0.5), primal, atol=1e-4)


def test_a_constant_feature_is_harmless():
    features, labels = problem(60)
    padded = np.column_stack([features, np.full(60, 7, np.float32)])
    plain, wide = (ridge.solve_locally(each, labels, 3, 0.1) for each in (features, padded))
    np.testing.assert_allclose(
        ridge.predict(wide, padded), ridge.predict(plain, features), atol=1e-3
    )


def test_near_identical_images_at_a_tiny_penalty():
    rng, labels = np.random.default_rng(0), np.arange(30) % 2
    features = rng.normal(size=(2, 600))[labels] * 0.05 + rng.uniform(5, 9, 600)
    weights = ridge.solve(ridge.sums(features, np.arange(30), labels, 2), 1e-6)
    assert ridge.predict(weights, features).argmax(axis=1).tolist() == labels.tolist()


def test_validation_from_sums_equals_validation_from_samples():
    features, labels = problem(90)
    weights = ridge.solve(ridge.sums(features, np.arange(60), labels, 3), 0.1)
    agreed = ridge.agreement(weights, ridge.sums(features, np.arange(60, 90), labels, 3))
    scores, targets = ridge.predict(weights, features[60:]), centred_targets(labels[60:])
    expected = [(scores * targets).sum(), (scores**2).sum(), (targets**2).sum()]
    np.testing.assert_allclose(agreed, expected, rtol=1e-4)


def test_the_blend_drops_a_head_that_knows_nothing():
    rng, labels = np.random.default_rng(0), np.arange(600) % 3
    good = centred_targets(labels) + rng.normal(0, 0.3, (600, 3))
    total = blend.sums(np.stack([rng.normal(0, 0.5, (600, 3)), good], axis=1), labels)
    useless, useful = blend.head_weights(total)
    assert useless == 0 < useful


def test_newton_steps_reach_the_logistic_regression():
    features, labels = problem(300, width=3)
    mixing, halves = np.zeros((4, 3)), (slice(100), slice(100, None))
    for _ in range(15):
        total = add_up(blend.slopes(features[half], labels[half], mixing) for half in halves)
        mixing = blend.newton_step(total, mixing)
    expected = LogisticRegression(C=1e9, tol=1e-8).fit(features, labels).predict_proba(features)
    np.testing.assert_allclose(softmax(ridge.predict(mixing, features), 1), expected, atol=1e-3)


def test_a_label_without_samples_is_never_the_answer():
    labels = np.arange(40) % 2
    total = blend.sums(centred_targets(labels)[:, None], labels)
    logits = ridge.predict(blend.discriminant(total, np.ones(1), balance=True), np.eye(3))
    assert 2 not in logits.argmax(axis=1)
