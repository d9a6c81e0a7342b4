import math

import pytest

from fedflock.comparison.significance import holm, paired_tests, seeds_for_wilcoxon


def judged(differences):
    (test,) = paired_tests({("a", "b"): differences})
    return test


def test_holm_steps_down_and_keeps_the_order_given():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert holm([0.7, 0.6]) == [1, 1]


def test_three_seeds_against_the_closed_forms():
    test = judged([0.01, 0.02, 0.03])
    t = 2 * math.sqrt(3)
    assert test.t_p == pytest.approx(1 - t / math.sqrt(2 + t**2))  # Two degrees of freedom.
    assert test.wilcoxon_p == 2 / 2**3
    assert (test.low, test.high) == pytest.approx((-0.00484, 0.04484), abs=1e-5)
    assert test.verdict == "no clear difference"


def test_each_kind_of_test_is_corrected_over_all_pairs():
    strong, weak = paired_tests({("a", "b"): [1, 2, 3, 4, 5, 6], ("a", "c"): [1, -2, 3, -4, 5, -6]})
    assert (strong.wilcoxon_p, strong.wilcoxon_p_holm) == (2 / 64, 4 / 64)
    assert strong.t_p_holm == pytest.approx(2 * strong.t_p)
    assert weak.t_p_holm == weak.t_p
    assert strong.verdict == "better, by t only"


def test_no_difference_at_all_is_identical():
    test = judged([0, 0.1 + 0.2 - 0.3, 0])
    assert (test.t_p, test.wilcoxon_p, test.ties, test.verdict) == (1, 1, 3, "identical")


def test_tied_seeds_are_left_out_of_the_ranks():
    test = judged([0, 0, 0.1, 0.2, -0.05])
    assert (test.wins, test.ties, test.losses) == (2, 2, 1)
    assert test.wilcoxon_p == 4 / 8
    assert judged([0, 0, 0.1]).wilcoxon_p == 1


def test_the_same_gain_twice_is_not_infinitely_significant():
    test = judged([0.3 - 0.2, 0.8 - 0.7])
    assert (test.t_p, test.t_p_holm, test.verdict) == (None, None, "no clear difference")


def test_verdicts_name_the_direction_and_the_tests_passed():
    assert judged([-5, -6, -7, -8, -9, -10]).verdict == "worse, by both tests"
    assert judged([1, 2, 3, 4, 5, 1000]).verdict == "better, by Wilcoxon only"


@pytest.mark.parametrize("comparisons", [1, 2, 4, 9])
def test_the_seeds_that_wilcoxon_needs_are_just_enough(comparisons):
    def best_p(seeds):
        clean_sweeps = {("a", str(n)): range(1, seeds + 1) for n in range(comparisons)}
        return paired_tests(clean_sweeps)[0].wilcoxon_p_holm

    seeds = seeds_for_wilcoxon(comparisons)
    assert best_p(seeds) < 0.05 <= best_p(seeds - 1)
