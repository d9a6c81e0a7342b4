"""How a real federation went: its mode, who missed what, and the privacy spent."""

from typing import Literal

from fedflock.records import Record


class Absence(Record):
    site: str
    reason: str
    exchanges: int


class PrivacySpent(Record):
    """By the person who spent most, on search, training and evaluation together."""

    epsilon: float
    delta: float
    budget: float
    noise_multiplier: float
    totals: int


class Account(Record):
    mode: Literal["masked", "inspected"]
    training: list[str]
    evaluating: list[str]
    samples: int
    """That the sites dealt into folds, whether or not every total then had them."""
    quorum: int
    min_people: int | None
    """In any total. None where single replies are inspected."""
    absences: list[Absence]
    privacy: PrivacySpent | None

    def lines(self) -> list[str]:
        lines = [
            f"Replies were masked: the coordinator saw only totals over at least "
            f"{self.min_people} people, counting a sample with no subject id as one."
            if self.mode == "masked"
            else "Replies were inspected: the coordinator saw each site's own."
        ]
        if self.evaluating:
            lines.append(f"Only evaluated, never trained on: {', '.join(self.evaluating)}.")
        if spent := self.privacy:
            lines.append(
                f"Differential privacy: epsilon {spent.epsilon:.2f} of {spent.budget:g} spent for "
                f"each person, at delta {spent.delta:g}. All counts and scores carry its noise."
            )
        for absence in self.absences:
            count = f"{absence.exchanges:,} exchange{'s' * (absence.exchanges != 1)}"
            lines.append(f"Site {absence.site} {absence.reason} ({count}).")
        return lines
