"""The coordinator's part around the main job: who takes part, and on which terms."""

from collections.abc import Collection, Mapping
from pathlib import Path

from fedflock.errors import FedflockError, unknown_name
from fedflock.federation.remote.journal import saved_members
from fedflock.federation.remote.letters import REASONS, Done, Farewell, Greeting, Hello, Refused
from fedflock.federation.remote.post import Post
from fedflock.progress import Progress, duration
from fedflock.records import unless_auto
from fedflock.runs.folder import RunFolder
from fedflock.runs.job import Command, run_job, say_summary
from fedflock.runs.metrics import Metrics
from fedflock.runs.networked.agreement import check_mode, fewest_sites
from fedflock.runs.networked.source import RemoteSites
from fedflock.runs.start import load_start
from fedflock.settings import Settings, with_values

_FAREWELL_SECONDS = 5


class Coordinator:
    """Refuses what it can before any site has to join."""

    def __init__(
        self, asked: Settings, out: Path, progress: Progress, started: float, resume: bool
    ) -> None:
        self._folder, self._progress = RunFolder(out), progress
        self._started, self._resume = started, resume
        # A recipe may say how to simulate sites, and these are real.
        asked = with_values(asked, {"partition.method": "given", "partition.divide": "auto"})
        self.settings = self._folder.settings_for(asked, resume=resume)
        self._start = None
        if not self._folder.is_finished:
            self.settings, self._start = load_start(self.settings)
            check_mode(self.settings)

    def finished(self) -> Metrics | None:
        if not self._folder.is_finished:
            return None
        self._progress.say(f"The run in {self._folder.path} had already finished.")
        say_summary(self._command(self.settings), metrics := self._folder.metrics())
        return metrics

    def invite(self, admitted: Collection[str], count: int | None = None) -> list[str]:
        """The sites to wait for: those that the settings name, or else all."""
        chosen = self.settings.federation
        train = unless_auto(chosen.train, [s for s in admitted if s not in chosen.evaluate])
        if both := set(train) & set(chosen.evaluate):
            raise FedflockError(f"Site {min(both)} is named to train and to evaluate: choose one.")
        invited = sorted({*train, *chosen.evaluate})
        for name in invited:
            if name not in admitted and self._folder.is_begun:
                raise FedflockError(f"Site {name} of this run is not admitted: start a new run.")
            if name not in admitted and admitted:
                raise unknown_name("admitted site", name, admitted)
        if len(train) < (fewest := fewest_sites(self.settings)):
            raise FedflockError(
                f"A {chosen.mode} run needs {fewest} or more sites to train, and has {len(train)}: "
                "admit more, or lower federation.quorum."
            )
        if count is not None and not fewest <= count <= len(invited):
            raise FedflockError(f"--sites cannot be {count}: use {fewest} to {len(invited)}.")
        return invited

    def gather(self, post: Post, invited: list[str], count: int | None) -> dict[str, Greeting]:
        """A new run goes ahead without sites that never come, unless they were named."""
        chosen = self.settings.federation
        named = {*unless_auto(chosen.train, []), *chosen.evaluate}
        named |= set(saved_members(self._folder.checkpoints) or ())

        def is_enough(ready: set[str]) -> bool:
            return named <= ready and len(ready & set(invited)) >= (count or len(invited))

        present = post.wait_for(is_enough, chosen.wait) & set(invited)
        absent = ", ".join(sorted(set(invited) - present))
        if not named <= present or len(present - set(chosen.evaluate)) < fewest_sites(
            self.settings
        ):
            raise FedflockError(
                f"No word from {absent} in {duration(chosen.wait)}: "
                "run `fedflock join` there, or raise federation.wait."
            )
        if absent:
            self._progress.say(f"Starting without {absent}.")
        return greet(post, present)

    def run(self, post: Post, greetings: Mapping[str, Greeting]) -> Metrics:
        sites = RemoteSites(post, greetings, self.settings, self._folder, self._progress)
        return run_job(self._command(sites.settings), sites)

    def _command(self, settings: Settings) -> Command:
        return Command(
            settings, self._folder, self._progress, self._started, self._resume, self._start
        )


def greet(post: Post, sites: Collection[str]) -> dict[str, Greeting]:
    greetings = {}
    for site, reply, _ in post.send(dict.fromkeys(sites, Hello()), Greeting):
        if isinstance(reply, Refused):
            raise FedflockError(
                f"Site {site} {REASONS[reply.reason]}: mend that, "
                "or name the other sites in federation.train."
            )
        greetings[site] = reply
    return greetings


def dismiss(post: Post, sites: Collection[str]) -> None:
    """Tell warm sites that the run is over. One that is away goes on waiting for the next."""
    farewells = dict.fromkeys(post.ready() & set(sites), Farewell())
    list(post.send(farewells, Done, seconds=_FAREWELL_SECONDS))
