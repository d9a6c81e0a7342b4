"""Ask and tell: drives a rule, or two in a row, over the box [-1, 1]^d."""

import math
from collections.abc import Generator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fedflock.errors import FedflockError
from fedflock.search.swarms.flock import LARGEST_LOSS, Floats, Flock, Move
from fedflock.search.swarms.rule import Rule, check_constant, check_count

# Yields points to evaluate; is sent the points that were evaluated and their losses.
Batches = Generator[Floats, tuple[Floats, Floats], None]


@dataclass(frozen=True)
class Relay:
    """`first` spends `share` of the budget, then `second` starts from the best points found."""

    first: Rule
    second: Rule
    share: float = 0.6

    def __post_init__(self) -> None:
        check_constant("share", self.share, 1)


Method = Rule | Relay


class Swarm:
    """Minimises over [-1, 1]^d. Past its budget, the last rule's schedule starts again."""

    def __init__(self, method: Method, dimensions: int, budget: int, seed: int | None) -> None:
        check_count("dimensions", dimensions, 1)
        check_count("budget", budget, 1)
        self._budget = budget
        self._rng = np.random.default_rng(seed)
        self._told: list[tuple[Floats, Floats]] = [(np.empty((0, dimensions)), np.empty(0))]
        self._spent = 0
        self._batches = self._run(method)
        self._batch = next(self._batches)

    def ask(self) -> Floats:
        """The next points to evaluate, one a row. They stay the same until `tell`."""
        return self._batch.copy()

    def tell(self, losses: ArrayLike, points: ArrayLike | None = None) -> None:
        """Give a loss for each asked point, with `points` if others were evaluated instead.

        NaN counts as the worst possible loss.
        """
        scores = np.array(losses, dtype=float)
        places = self._batch if points is None else np.clip(np.array(points, dtype=float), -1, 1)
        if scores.shape != self._batch.shape[:1] or places.shape != self._batch.shape:
            raise FedflockError(f"Tell one loss for each of the {len(self._batch)} points asked.")
        scores = np.where(np.isnan(scores), np.inf, scores).clip(-LARGEST_LOSS, LARGEST_LOSS)
        self._told.append((places, scores))
        self._spent += len(scores)
        self._batch = self._batches.send((places, scores))

    def _run(self, method: Method) -> Batches:
        if isinstance(method, Relay):
            # However small the budget, the first rule makes at least one move.
            handover = max(int(method.share * self._budget), method.first.size(self._budget) + 1)
            yield from self._stage(method.first, handover, last=False)
            method = method.second
        yield from self._stage(method, self._budget, last=True)

    def _stage(self, rule: Rule, end: int, *, last: bool) -> Batches:
        """Run `rule` on a clock that ends when `end` evaluations are spent in all."""
        size = rule.size(self._budget)
        x, f = self._best_distinct()
        kept, newcomers = rule.start(x, size, self._rng)
        x, f = x[:kept], f[:kept]
        if len(newcomers):
            points, losses = yield newcomers.clip(-1, 1)
            x, f = np.concatenate([x, points]), np.concatenate([f, losses])
        flock = Flock(x, f, max(1, math.ceil((end - self._spent) / rule.cost(size))), self._rng)
        while True:
            flock.begin_iteration()
            for move in rule.moves(flock):
                room = len(move.members) if last else end - self._spent
                if len(move.members):
                    points, losses = yield move.points[:room].clip(-1, 1)
                    flock.settle(Move(points, move.members[:room], move.greedy), losses)
                if not last and self._spent >= end:
                    return

    def _best_distinct(self) -> tuple[Floats, Floats]:
        points, losses = (np.concatenate(column) for column in zip(*self._told, strict=True))
        order = np.argsort(losses, kind="stable")
        order = order[np.sort(np.unique(points[order], axis=0, return_index=True)[1])]
        return points[order], losses[order]
