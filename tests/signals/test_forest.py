from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

from fedflock.data.splits import SplitPlan
from fedflock.features.columns import Columns
from fedflock.features.runtime import open_session
from fedflock.federation.local import LocalFederation
from fedflock.learners.forest import quantiles
from fedflock.learners.forest.export import export_trees
from fedflock.learners.forest.growing import Growth, grow
from fedflock.learners.forest.own import GrowOwnTrees, unpadded
from fedflock.learners.forest.trees import SMOOTHING, pool
from fedflock.progress import Progress
from fedflock.runs.holdings import Holdings
from fedflock.settings import Settings

GROWTH = Growth(trees=40, depth=10, min_leaf=2, balance=False, seed=0)


def site_of(folder, vectors, labels):
    names = [f"f{place:02}" for place in range(vectors.shape[1])]
    header = ",".join(["label", *names])
    np.savetxt(
        folder / "t.csv",
        np.column_stack([labels, vectors]),
        "%.7g",
        ",",
        header=header,
        comments="",
    )
    holdings = Holdings(folder / "t.csv", Settings(), Progress(quiet=True))
    plan, known = SplitPlan(by="sample", folds=1), holdings.overview.labels
    return holdings.as_one_site(Settings(device="cpu"), plan, known), Columns(names=names)


def forest_of(site, columns, sites=1, growth=GROWTH):
    parts = {number: replace(site, rows=site.rows[number::sites]) for number in range(sites)}
    with LocalFederation(parts, 2) as federation:
        edges = quantiles.edges_of([quantiles.measure(federation.total, columns, (0,))])
        return grow(federation.total, columns, (0,), edges, growth)


@pytest.fixture(scope="module")
def problem(tmp_path_factory):
    vectors, labels = make_classification(6000, 12, n_informative=6, n_classes=3, random_state=0)
    vectors = vectors.astype(np.float32)
    vectors[np.random.default_rng(0).random(vectors.shape) < 0.05] = np.nan
    site, columns = site_of(tmp_path_factory.mktemp("table"), vectors[:1500], labels[:1500])
    return site, columns, vectors, labels


def test_sites_grow_exactly_the_pooled_forest(problem):
    np.testing.assert_equal(forest_of(*problem[:2], 7).pack(), forest_of(*problem[:2]).pack())


def test_it_is_about_as_good_as_scikit_learns(problem):
    site, columns, vectors, labels = problem
    peer = RandomForestClassifier(40, random_state=0).fit(vectors[:1500], labels[:1500])
    guesses = forest_of(site, columns, 3).probabilities(vectors[1500:]).argmax(axis=1)
    assert np.mean(guesses == labels[1500:]) > peer.score(vectors[1500:], labels[1500:]) - 0.025


def test_onnx_answers_alike_gaps_included(problem):
    site, columns, vectors, _ = problem
    trees = pool(
        [forest_of(site, columns), forest_of(replace(site, rows=site.rows[:99]), columns)], [3, 1]
    )
    session = open_session(export_trees(trees, 12, 1.0).SerializeToString())
    expected = (trees.probabilities(vectors) + SMOOTHING) / (1 + 3 * SMOOTHING)
    np.testing.assert_allclose(session.run(None, {"features": vectors})[0], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("first", "second"), [(0, 1), (1e6, 1e6 + 50), (-3e-7, -2e-7), (5, np.nan)]
)
def test_one_telling_value_is_found_at_any_scale(tmp_path, first, second):
    labels = (np.arange(200) % 10 == 0).astype(int)
    vectors = np.column_stack([np.where(labels, second, first), np.arange(200)]).astype(np.float32)
    trees = forest_of(*site_of(tmp_path, vectors, labels))
    assert trees.probabilities(vectors).argmax(axis=1).tolist() == labels.tolist()


def test_edges_are_quantiles(problem):
    site, columns, vectors, _ = problem
    halves = [replace(site, rows=rows) for rows in np.array_split(site.rows, 2)]
    parts = [quantiles.measure(lambda r, h=half: r.answer(h), columns, (0,)) for half in halves]
    values = vectors[:1500, 0][~np.isnan(vectors[:1500, 0])]
    shares = (values[:, None] <= quantiles.edges_of(parts)[0]).mean(axis=0)
    np.testing.assert_allclose(shares, np.arange(1, 33) / 32, atol=0.012)


def test_a_sites_trees_are_checked(problem):
    site, columns, *_ = problem
    reply = GrowOwnTrees(vectoriser=columns, cells=(0,), growth=GROWTH).answer(site)
    np.testing.assert_equal(unpadded(reply, GROWTH).pack(), forest_of(site, columns).pack())
    reply["/children"][50] = 0
    assert unpadded(reply, GROWTH) is None
