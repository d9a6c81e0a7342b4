"""What the scores of every task have in common."""

from abc import ABC, abstractmethod
from typing import ClassVar

from fedflock.records import Record


class Scored(Record, ABC):
    title: ClassVar[str]
    """Of the figure that a task is judged by, as it reads within a sentence."""
    companions: ClassVar[tuple[str, ...]]
    """The fields that a table of runs gives beside it."""

    @property
    @abstractmethod
    def figure(self) -> float:
        """From 0 to 1, and higher is better."""

    @abstractmethod
    def details(self) -> str:
        """A sentence with the figures that come next."""

    def headline(self) -> str:
        return f"{self.figure:.1%}"

    def cautions(self) -> list[str]:
        """What the headline would hide."""
        return []

    def lines(self, tested_on: str) -> list[str]:
        first = f"{opening(self.title)} {self.headline()} on {tested_on}."
        return [first, self.details(), *self.cautions()]

    def __repr__(self) -> str:
        """Short, for prompts and notebooks: `model_dump()` has the rest."""
        return f"<{type(self).__name__}: {self.title} {self.headline()}. {self.details()}>"

    __str__ = __repr__


def opening(title: str) -> str:
    """At the start of a sentence. An abbreviation such as mAP keeps its spelling."""
    return title[0].upper() + title[1:] if title[:2].islower() else title
