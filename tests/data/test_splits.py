from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedflock.data.catalogue import Sample
from fedflock.data.partition import assign_sites
from fedflock.data.splits import DROPPED, TEST, VALIDATION, SplitPlan, assign_cells

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)

rows = st.lists(
    st.tuples(
        st.sampled_from("xyz"),
        st.sampled_from("abcdefgh"),
        st.sampled_from("mno"),
        st.sampled_from(["train", "train", "train", "val", "test"]),
        st.integers(0, 60),
    ),
    min_size=1,
    max_size=60,
)
plans = st.builds(
    SplitPlan,
    by=st.sampled_from(["subject", "site", "sample"]),
    folds=st.integers(1, 5),
    validation_share=st.sampled_from([0, 0.1]),
    test_share=st.sampled_from([0, 0.2]),
    seed=st.integers(0, 9),
)


def cells_by(keys, cells):
    found = defaultdict(set)
    for key, cell in zip(keys, cells, strict=True):
        if cell != DROPPED:
            found[key].add(cell)
    return found


def grid(people, each=4, sites=1):
    samples = [
        Sample(f"{person}/{number}", "xy"[number % 2], f"p{person}", f"s{person % sites}")
        for person in range(people)
        for number in range(each)
    ]
    return samples, [sample.path.encode() for sample in samples]


@quick
@given(rows, plans, st.booleans())
def test_people_and_copies_never_straddle_cells(rows, plan, has_parts):
    samples = [Sample("", *row[:3], row[3] if has_parts else None) for row in rows]
    digests = [bytes([row[4]]) for row in rows]
    cells = assign_cells(samples, digests, plan)
    assert all(len(held) == 1 for held in cells_by(digests, cells).values())
    if plan.by != "sample":
        people = cells_by([sample.subject for sample in samples], cells)
        assert all(len(held) == 1 for held in people.values())
    assert all(c == TEST for s, c in zip(samples, cells, strict=True) if s.part == "test")


@quick
@given(plans, st.randoms(use_true_random=False))
def test_the_order_of_files_does_not_matter(plan, random):
    samples, digests = grid(9, sites=3)
    order = random.sample(range(len(samples)), len(samples))
    shuffled = assign_cells([samples[i] for i in order], [digests[i] for i in order], plan)
    assert shuffled.tolist() == assign_cells(samples, digests, plan)[order].tolist()


def test_shares_and_folds_count_people():
    plan = SplitPlan(by="subject", folds=2, validation_share=0.1, test_share=0.3)
    cells = assign_cells(*grid(10), plan)
    assert Counter(cells.tolist()) == {TEST: 12, VALIDATION: 4, 0: 12, 1: 12}


def test_a_given_test_set_wins_its_people_and_copies():
    samples = [
        Sample("", "x", "ann", part="test"),
        Sample("", "x", "ann", part="train"),
        Sample("", "x", "bob", part="train"),
        Sample("", "x", "bob", part="train"),
    ]
    cells = assign_cells(samples, [b"1", b"2", b"1", b"3"], SplitPlan(by="subject", folds=1))
    assert cells.tolist() == [TEST, DROPPED, DROPPED, 0]


def test_splitting_by_image_keeps_the_labels_even():
    samples, digests = grid(5, each=20)
    cells = assign_cells(samples, digests, SplitPlan(by="sample", folds=5))
    assert set(Counter(zip(cells, (s.label for s in samples), strict=True)).values()) == {10}


def test_a_site_alone_gets_the_cells_that_it_gets_with_the_others():
    samples, digests = grid(12, sites=3)
    plan = SplitPlan(by="subject", folds=3)
    together = assign_cells(samples, digests, plan)
    for place in range(3):
        own = [row for row, sample in enumerate(samples) if sample.site == f"s{place}"]
        alone = assign_cells([samples[i] for i in own], [digests[i] for i in own], plan, place)
        assert alone.tolist() == together[own].tolist()


def simulate(samples, method, count, alpha=0.5):
    return assign_sites(samples, np.zeros(len(samples), int), method, count, alpha, seed=0)


def test_sites_by_person_share_nobody():
    samples, _ = grid(9)
    _, sites = simulate(samples, "person", 3)
    assert all(len(held) == 1 for held in cells_by([s.subject for s in samples], sites).values())
    assert np.bincount(sites).tolist() == [12, 12, 12]


@pytest.mark.parametrize(
    ("method", "alpha", "skewed"),
    [("stratified", 1, False), ("dirichlet", 1000, False), ("dirichlet", 0.05, True)],
)
def test_label_skew(method, alpha, skewed):
    samples, _ = grid(10, each=200)
    _, sites = simulate(samples, method, 4, alpha)
    counts = np.bincount(sites[::2], minlength=4)
    assert (np.ptp(counts) > 200) == skewed


def test_named_sites_are_divided_not_mixed():
    samples, _ = grid(6, sites=2)
    names, sites = simulate(samples, "stratified", 6)
    assert names == ["s0 1", "s0 2", "s0 3", "s1 1", "s1 2", "s1 3"]
    assert [names[site][:2] for site in sites] == [sample.site for sample in samples]


@quick
@given(rows, plans)
def test_distinct_samples_are_all_used_and_some_are_left_to_train_on(rows, plan):
    samples = [Sample("", *row[:3]) for row in rows]
    cells = assign_cells(samples, [bytes([row]) for row in range(len(rows))], plan)
    assert set(cells) <= {DROPPED, TEST, VALIDATION, *range(plan.folds)}
    if plan.by == "site":  # A person seen at two sites is kept at one.
        sites = cells_by([sample.site for sample in samples], cells)
        assert all(len(held) == 1 for held in sites.values())
    else:
        assert DROPPED not in cells
        assert cells.max() >= 0


@quick
@given(rows, st.sampled_from(["person", "stratified", "dirichlet"]), st.integers(1, 9))
def test_every_sample_gets_one_of_the_sites_asked_for(rows, method, count):
    samples = [Sample("", *row[:2]) for row in rows]
    names, sites = simulate(samples, method, count)
    assert len(set(names)) == count
    assert 0 <= sites.min() <= sites.max() < count
    if method == "stratified":
        assert np.ptp(np.bincount(sites, minlength=count)) <= 1
