"""The coordinate-wise median and trimmed mean (Yin et al. 2018), which a few sites cannot steer."""

import math
from collections.abc import Iterable

import numpy as np

from fedflock.arrays import Arrays
from fedflock.federation.seam import add_up


def robust_total(replies: Iterable[Arrays], trim: float) -> Arrays:
    """As the replies' total, but with every site's update weighing the same.

    For each weight, the share `trim` of the sites is dropped at either end: at least one, where
    there are three. A share of a half leaves the median.
    """
    replies = list(replies)
    total = add_up(replies)
    weight = "weight" if "weight" in total else "samples"
    updates = [reply["update"] / float(reply[weight]) for reply in replies if reply["samples"]]
    if updates:
        cut = min(math.ceil(trim * len(updates)), (len(updates) - 1) // 2)
        kept = np.sort(updates, axis=0)[cut : len(updates) - cut]
        total["update"] = kept.mean(axis=0) * float(total[weight])
    return total
