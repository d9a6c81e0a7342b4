"""Two-sided paired tests over seeds, corrected for the number of comparisons."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import stats

from fedflock.records import Record

LEVEL = 0.05


class PairedTest(Record):
    """Of `method`'s figure less `against`'s, seed by seed."""

    method: str
    against: str
    difference: float
    low: float
    high: float
    """With `low`, the t test's 95% interval of the mean difference, before correction."""
    wins: int
    ties: int
    losses: int
    t_p: float | None
    """None where every seed gave the same difference, which leaves no spread to judge it by."""
    t_p_holm: float | None
    wilcoxon_p: float
    wilcoxon_p_holm: float

    @property
    def verdict(self) -> str:
        by_t = self.t_p_holm is not None and self.t_p_holm < LEVEL
        by_ranks = self.wilcoxon_p_holm < LEVEL
        if not (by_t or by_ranks):
            return "no clear difference" if self.wins or self.losses else "identical"
        is_better = self.difference > 0 if by_t else self.wins > self.losses
        tests = "both tests" if by_t and by_ranks else "t only" if by_t else "Wilcoxon only"
        return f"{'better' if is_better else 'worse'}, by {tests}"


def paired_tests(differences: Mapping[tuple[str, str], Sequence[float]]) -> list[PairedTest]:
    """The pairs are one family: each kind of test is corrected over all of them."""
    # Rounded, so that equal gains of so many images tie, whatever they were subtracted from.
    gaps = [np.round(each, 12) for each in differences.values()]
    t_ps = [_t_p(each) for each in gaps]
    rank_ps = [float(stats.wilcoxon(each[each != 0]).pvalue) if each.any() else 1 for each in gaps]
    t_holm, rank_holm = holm([1 if p is None else p for p in t_ps]), holm(rank_ps)
    tests = []
    for place, ((method, against), each) in enumerate(zip(differences, gaps, strict=True)):
        error = each.std(ddof=1) / math.sqrt(len(each))
        reach = stats.t.ppf(1 - LEVEL / 2, len(each) - 1) * error
        tests.append(
            PairedTest(
                method=method,
                against=against,
                difference=each.mean(),
                low=each.mean() - reach,
                high=each.mean() + reach,
                wins=int((each > 0).sum()),
                ties=int((each == 0).sum()),
                losses=int((each < 0).sum()),
                t_p=t_ps[place],
                t_p_holm=None if t_ps[place] is None else t_holm[place],
                wilcoxon_p=rank_ps[place],
                wilcoxon_p_holm=rank_holm[place],
            )
        )
    return tests


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's (1979) step-down adjustment, in the order given."""
    order = np.argsort(p_values)
    scaled = np.take(p_values, order) * np.arange(len(order), 0, -1)
    return np.minimum(np.maximum.accumulate(scaled), 1.0)[np.argsort(order)].tolist()


def seeds_for_wilcoxon(comparisons: int) -> int:
    """The fewest that can pass after correction: winning all n seeds has p = 2 / 2**n."""
    return math.floor(math.log2(2 * comparisons / LEVEL)) + 1


def _t_p(gaps: np.typing.NDArray[np.float64]) -> float | None:
    if np.ptp(gaps):
        return float(stats.ttest_1samp(gaps, 0).pvalue)
    return None if gaps.any() else 1.0
