"""A swarm moves a trained network's last biases, to lower the paper's squared error."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from fedflock.arrays import Arrays, Floats, Integers
from fedflock.search.swarms.catalogue import method
from fedflock.search.swarms.swarm import Swarm
from fedflock.settings import Settings

_REACH = 1.0
"""The most that a bias moves, in logits."""


class Refined(NamedTuple):
    offsets: Floats
    error_before: float
    error: float


def refine(
    name: str, classes: int, errors_of: Callable[[Floats], Arrays], settings: Settings
) -> Refined:
    """`errors_of` asks the sites for `squared_errors`, of a whole population at once."""
    population, iterations = settings.pipeline.population, settings.pipeline.iterations
    rule = method(name, population=population)
    swarm = Swarm(rule, classes, population * (1 + iterations), settings.seed)
    tried, errors = list[Floats](), list[float]()
    for iteration in range(1 + iterations):
        points = swarm.ask()
        if not iteration:
            points[0] = 0  # The trained biases, so that the result is never worse than they are.
        total = errors_of(_REACH * points)
        losses = total["squared_errors"] / max(float(total["cases"]), 1)
        swarm.tell(losses, points)
        tried.extend(_REACH * points)
        errors.extend(losses.tolist())
    best = int(np.argmin(errors))
    return Refined(tried[best].astype(np.float32), errors[0], errors[best])


def squared_errors(outputs: Iterable[tuple[Floats, Integers]], offsets: Floats) -> Arrays:
    """Eqs. 3 and 38, summed over cases, for each row of `offsets` to the logits.

    `outputs` are probabilities, (cases, classes), with their true classes. An offset only rescales
    a probability, so the network need not run again.
    """
    factors = np.exp(offsets.T).astype(np.float32)
    errors, cases = np.zeros(len(offsets)), 0
    for probabilities, truth in outputs:
        sums = probabilities @ factors
        true = probabilities[np.arange(len(truth)), truth, None] * factors[truth]
        squares = probabilities**2 @ factors**2
        errors += (squares / sums**2 - 2 * true / sums + 1).sum(axis=0, dtype=np.float64)
        cases += len(truth)
    return {"squared_errors": errors, "cases": np.array(float(cases))}
