"""Successive halving (Jamieson and Talwalkar 2016): who trains how far, fixed in advance.

Because the work is known before it starts, a time limit can be planned for.
"""

import math
from typing import NamedTuple

REDUCTION = 3
USUAL_TRIALS = 16
_FIRST_CUT = 8
_MOST_RUNGS = 3


class Rung(NamedTuple):
    trials: int
    """How many trials get this far."""
    steps: int
    """How far that is, from the start."""


def plan_rungs(trials: int, steps: int, *, halving: bool = True) -> list[Rung]:
    """All trials take a ninth of the steps, an eighth of them a third, and one finishes.

    Short trials already rank settings well, so work is better spent on more of them.
    """
    if not halving:
        return [Rung(trials, steps)]
    depth = min(math.ceil(math.log(trials, REDUCTION) - 1e-9), _MOST_RUNGS - 1)
    rungs: list[Rung] = []
    for level in range(depth + 1):
        survivors = (trials, max(trials // _FIRST_CUT, 2))[level] if level < depth else 1
        length = max(1, round(steps / REDUCTION ** (depth - level)))
        if not rungs or length > rungs[-1].steps:
            rungs.append(Rung(survivors, length))
    return rungs


def work(rungs: list[Rung]) -> int:
    """The steps of all trials together. Survivors continue, so no step is counted twice."""
    starts = [0, *(rung.steps for rung in rungs)]
    return sum(
        rung.trials * (rung.steps - start) for rung, start in zip(rungs, starts, strict=False)
    )
