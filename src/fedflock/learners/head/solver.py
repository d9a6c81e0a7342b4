"""Heads for any set of cells, from sums that each site gives once."""

from collections.abc import Iterable
from functools import partial

from fedflock.arrays import Arrays, Floats
from fedflock.data.splits import Cells
from fedflock.features.backbones import Tap
from fedflock.features.preprocessing import Preprocessing
from fedflock.federation.seam import Federation, add_up
from fedflock.learners.head import ridge
from fedflock.learners.head.requests import SumFeatures
from fedflock.learners.head.views import Mirror
from fedflock.threads import on_all_cores


class Solver:
    """Remembers every solution: nested folds ask for most of them twice."""

    def __init__(
        self, federation: Federation, preprocessing: Preprocessing, tap: Tap, mirror: Mirror
    ) -> None:
        self._federation = federation
        self._request = partial(
            SumFeatures, preprocessing=preprocessing, taps=(tap,), mirror=mirror
        )
        self._sums: dict[int, Arrays] = {}
        self._heads: dict[tuple[Cells, float], Floats] = {}

    def head(self, cells: Cells, penalty: float) -> Floats:
        self._solve([cells], penalty)
        return self._heads[cells, penalty]

    def held_out_heads(self, cells: Cells, penalty: float) -> dict[int, Floats]:
        """For each cell, the head solved from the others."""
        others = {cell: tuple(other for other in cells if other != cell) for cell in cells}
        self._solve(others.values(), penalty)
        return {cell: self._heads[rest, penalty] for cell, rest in others.items()}

    def loss(self, cells: Cells, penalty: float) -> float:
        """Cross-validated over `cells`, at no cost to the sites."""
        heads = self.held_out_heads(cells, penalty)
        agreed = [ridge.agreement(head, self._sums[cell]) for cell, head in heads.items()]
        return ridge.unexplained(sum(agreed[1:], agreed[0]))

    def _solve(self, trainings: Iterable[Cells], penalty: float) -> None:
        missing = [cells for cells in trainings if (cells, penalty) not in self._heads]
        for cell in sorted({cell for cells in missing for cell in cells} - self._sums.keys()):
            self._sums[cell] = self._federation.total(self._request(cells=(cell,)))

        def solve(cells: Cells) -> Floats:
            return ridge.solve(add_up(self._sums[cell] for cell in cells), penalty)

        for cells, head in zip(missing, on_all_cores(solve, missing), strict=True):
            self._heads[cells, penalty] = head
