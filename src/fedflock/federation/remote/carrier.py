"""The `Federation` of sites elsewhere: who is asked, who may be missed, and when to give up."""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from fedflock.arrays import Arrays
from fedflock.errors import FedflockError
from fedflock.federation.account import Account, PrivacySpent
from fedflock.federation.privacy import noise
from fedflock.federation.remote import letters
from fedflock.federation.remote.attempts import Attempt, Inquiry
from fedflock.federation.remote.checks import blank, cap_weight, layout_of
from fedflock.federation.remote.journal import Journal
from fedflock.federation.remote.letters import REASONS, Question, Refused, Terms
from fedflock.federation.remote.parcels import pack_arrays
from fedflock.federation.remote.post import Post
from fedflock.federation.remote.settings import FederationSettings
from fedflock.federation.seam import Federation, Request, Trained, add_up
from fedflock.progress import Progress, duration

T = TypeVar("T")


@dataclass(frozen=True)
class Budget:
    """The coordinator's side of differential privacy."""

    epsilon: float
    delta: float
    totals: int
    """How many a person can be in."""
    repair: Callable[[Arrays, int], Arrays]
    """Makes a noisy total fit to use, given how many samples lie in its cells."""


class _Diverged(Exception):
    def __init__(self, layout: letters.Layout) -> None:
        self.reply = blank(layout, np.nan)


class RemoteFederation(Federation):
    def __init__(
        self,
        post: Post,
        terms: Terms,
        settings: FederationSettings,
        journal: Journal,
        progress: Progress,
        keepers: Sequence[str] = (),
        budget: Budget | None = None,
    ) -> None:
        self.names = list(terms.members)
        self.inspected = not terms.masked
        self.traffic = post.traffic
        self._post, self._terms, self._settings = post, terms, settings
        self._journal, self._progress = journal, progress
        self._keepers, self._budget = keepers, budget

    def total(self, request: Request, sites: Sequence[int] | None = None) -> Arrays:
        inquiry, named = Inquiry(request), self._named(sites)
        # Sites with nothing in these cells would add zeros, and pad out the quorum.
        asked = self._terms.holders(inquiry.cells, named) or named
        is_kept = self._budget and sites is None
        if is_kept and (kept := self._journal.noisy_total(inquiry.digest)):
            return kept
        try:
            if self.inspected:
                total = add_up(self._inspect(inquiry, asked).values())
            else:
                total = self._sum_masked(inquiry, asked)
        except _Diverged as diverged:
            return diverged.reply
        if is_kept:
            self._journal.keep_noisy_total(inquiry.digest, total)
        return total

    def each(self, request: Request, sites: Sequence[int] | None = None) -> Iterator[Arrays]:
        """A site that is missed counts as one with no samples."""
        if not self.inspected:
            raise FedflockError(
                "This needs single sites' replies, which are masked: "
                "set federation.mode=inspected, which each site must allow."
            )
        named = self._named(sites)
        try:
            replies = self._inspect(Inquiry(request), named)
        except _Diverged as diverged:
            return iter([diverged.reply] * len(named))
        layout = layout_of(next(iter(replies.values())))
        return (replies.get(name) or blank(layout) for name in named)

    def hand_over(self, tested: Sequence[Trained], final: Trained) -> None:
        if not self._keepers:
            return
        models = [*tested, final]
        offers = [letters.Offer(question=Question.of(m.score), trained_on=m.cells) for m in models]
        keep = letters.Keep(terms=self._terms, tested=offers[:-1], final=offers[-1])
        arrays = {f"{n}/{k}": v for n, m in enumerate(models) for k, v in m.score.arrays.items()}
        ready = self._post.ready()
        faults = {site: "gone" for site in self._keepers if site not in ready}
        present = dict.fromkeys(ready.intersection(self._keepers), keep)
        for site, reply, _ in self._post.send(present, letters.Done, pack_arrays(arrays)):
            if isinstance(reply, Refused):
                faults[site] = reply.reason
        for site, fault in faults.items():
            self._journal.note(site, f"kept no model, as it {REASONS[fault]}")

    def account(self) -> Account:
        terms, spent = self._terms, None
        if self._budget and terms.noise:
            totals, multiplier = self._journal.most_releases, terms.noise.multiplier
            spent = PrivacySpent(
                epsilon=noise.epsilon_of(totals / multiplier**2, self._budget.delta),
                delta=self._budget.delta,
                budget=self._budget.epsilon,
                noise_multiplier=multiplier,
                totals=totals,
            )
        return Account(
            mode=self._settings.mode,
            training=[name for name, member in terms.members.items() if not member.evaluates],
            evaluating=[name for name, member in terms.members.items() if member.evaluates],
            samples=sum(sum(member.census.samples.values()) for member in terms.members.values()),
            quorum=terms.quorum,
            min_people=terms.min_people if terms.masked else None,
            absences=self._journal.absences(),
            privacy=spent,
        )

    def _named(self, sites: Sequence[int] | None) -> list[str]:
        return list(self.names) if sites is None else [self.names[site] for site in sites]

    def _inspect(self, inquiry: Inquiry, asked: list[str]) -> dict[str, Arrays]:
        needed = min(self._terms.quorum, len(asked))

        def lack(sites: Sequence[str]) -> str | None:
            return f"{len(sites)} of the {needed} sites" if len(sites) < needed else None

        def hear(attempt: Attempt) -> dict[str, Arrays] | None:
            self._spend(inquiry)
            replies = attempt.inspected()
            return None if lack(attempt.survivors) else replies

        replies = self._persist(inquiry, asked, lack, hear)
        replies = {site: self._repaired(inquiry, reply, [site]) for site, reply in replies.items()}
        sizes = [member.census.samples_in(inquiry.cells) for member in self._terms.members.values()]
        cap = self._settings.weight_cap * statistics.median_low([n for n in sizes if n] or [0])
        for site, reply in replies.items():
            if cap_weight(reply, cap):
                self._journal.note(site, "had its weight cut by federation.weight_cap")
        return replies

    def _sum_masked(self, inquiry: Inquiry, asked: list[str]) -> Arrays:
        journal, survivors = self._journal, list[str]()

        def lack(sites: Sequence[str]) -> str | None:
            if earlier := journal.summed_by(inquiry.digest):
                count = len(set(earlier).intersection(sites))
                if count < len(earlier):
                    return (
                        f"{count} of the {len(earlier)} sites that gave this total before and are"
                    )
            return (
                self._terms.too_few(inquiry.cells, sites) if sites else f"0 of {len(asked)} sites"
            )

        def may_unmask(sites: list[str]) -> bool:
            if lack(sites):
                return False
            self._spend(inquiry)
            journal.note_sum(inquiry.digest, sites, is_whole=len(sites) == len(asked))
            survivors[:] = sites
            return True

        total = self._persist(inquiry, asked, lack, lambda attempt: attempt.masked(may_unmask))
        return self._repaired(inquiry, total, survivors)

    def _persist(
        self,
        inquiry: Inquiry,
        asked: list[str],
        lack: Callable[[Sequence[str]], str | None],
        hear: Callable[[Attempt], T | None],
    ) -> T:
        """Try with whoever is there; wait and try again only while that is too few."""
        faults: dict[str, str] = {}
        until, missing = None, None
        for _ in range(letters.ATTEMPTS):
            invited = self._journal.summed_by(inquiry.digest) or asked
            willing = [site for site in invited if faults.get(site, "gone") in letters.PASSING]
            if missing := lack(willing):
                break
            sites = self._present(willing)
            if lack(sites):
                until = until or time.monotonic() + self._settings.wait
                sites = self._await(willing, lack, until - time.monotonic())
            absent = [site for site in willing if site not in sites]
            for site in absent:
                self._journal.note_absence(site, REASONS[faults.setdefault(site, "gone")])
            if missing := lack(sites):
                break
            attempt = Attempt(self._post, self._terms, inquiry, sites)
            result = hear(attempt)
            for site, fault in attempt.faults.items():
                self._journal.note_absence(site, REASONS[fault])
            for site in set(attempt.survivors) - attempt.faults.keys():
                self._journal.note_presence(site)
            if result is not None:
                return result
            if "not-finite" in attempt.faults.values() and "weights" in inquiry.request.arrays:
                raise _Diverged(attempt.layout)  # The trial fails, as it would on one machine.
            faults = {s: why for s, why in faults.items() if s not in sites} | attempt.faults
            missing = lack([site for site in sites if site not in attempt.faults])
        causes = "; ".join(f"site {site} {REASONS[why]}" for site, why in sorted(faults.items()))
        raise FedflockError(
            f"A total would cover only {missing or 'some of the sites'} required"
            + (f" ({causes}): mend that, then add --resume." if causes else ": ask more sites.")
        )

    def _present(self, sites: list[str]) -> list[str]:
        ready = self._post.ready()
        return [site for site in sites if site in ready]

    def _await(
        self, sites: list[str], lack: Callable[[Sequence[str]], str | None], seconds: float
    ) -> list[str]:
        absent = sorted(set(sites) - self._post.ready())
        self._progress.say(f"Waiting up to {duration(max(seconds, 0))} for {', '.join(absent)}.")
        self._post.wait_for(lambda ready: not lack([s for s in sites if s in ready]), seconds)
        return self._present(sites)

    def _spend(self, inquiry: Inquiry) -> None:
        held = [cell for cell in inquiry.cells if self._terms.holders([cell], self.names)]
        if self._budget and not self._journal.try_release(held, self._budget.totals):
            raise FedflockError(
                f"The privacy budget of epsilon {self._budget.epsilon:g} is spent before the run "
                "is done: start a new run with fewer trials or rounds."
            )

    def _repaired(self, inquiry: Inquiry, total: Arrays, sites: Sequence[str]) -> Arrays:
        if not self._budget:
            return total
        samples = sum(self._terms.members[site].census.samples_in(inquiry.cells) for site in sites)
        return self._budget.repair(total, samples)
