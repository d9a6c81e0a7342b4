"""Search methods against baselines, over seeds, with tests of significance."""

from fedflock.comparison.job import compare
from fedflock.comparison.results import Comparison

__all__ = ["Comparison", "compare"]
