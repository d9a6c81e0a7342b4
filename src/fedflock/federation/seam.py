"""The coordinator holds no sample: it sends typed requests, and gets arrays back."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field, SkipValidation

from fedflock.arrays import Arrays
from fedflock.federation.account import Account
from fedflock.records import Record


class Request(Record, ABC, arbitrary_types_allowed=True):
    """JSON fields and named arrays, so that it can cross a network without carrying code."""

    arrays: SkipValidation[Arrays] = Field(default_factory=dict, exclude=True, repr=False)

    sums_over_samples: ClassVar[bool] = False
    """True if the total over sites is what one site holding all their samples would answer."""

    @abstractmethod
    def answer(self, site: Any) -> Arrays:
        """Runs at a site. Every site gives the same names and shapes, and the values add up."""

    def fork_key(self, site: Any) -> Hashable | None:
        """Set if a forked process may answer: it names whatever the site must have made first."""
        return None


class Trained(NamedTuple):
    """A model, as the request that scores it, and the cells that it was made from."""

    score: Request
    cells: tuple[int, ...]


@dataclass
class Traffic:
    """The bytes of the arrays exchanged."""

    to_sites: int = 0
    from_sites: int = 0
    exchanges: int = 0


class Federation(ABC):
    """A carrier of requests. Sites are numbered by their place in `names`."""

    names: Sequence[str]
    inspected: bool
    """Whether single sites' replies may be seen. If not, only `total` is allowed."""
    traffic: Traffic

    @abstractmethod
    def total(self, request: Request, sites: Sequence[int] | None = None) -> Arrays:
        """The sum of the replies of `sites`, or of all sites."""

    @abstractmethod
    def each(self, request: Request, sites: Sequence[int] | None = None) -> Iterator[Arrays]:
        """Single replies, in the order of `sites`."""

    def hand_over(self, tested: Sequence[Trained], final: Trained) -> None:  # noqa: B027
        """Give the run's models to any site that wants to keep one."""

    def account(self) -> Account | None:
        """How a real federation went. Simulated sites have nothing to account for."""
        return None


def add_up(replies: Iterable[Arrays]) -> Arrays:
    """A running sum: memory does not grow with the number of replies."""
    total: Arrays = {}
    for reply in replies:
        for name, value in reply.items():
            if name in total:
                total[name] += value
            else:
                total[name] = np.array(value)
    return total


def size_of(arrays: Arrays) -> int:
    return sum(array.nbytes for array in arrays.values())
