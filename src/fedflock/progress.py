"""Messages and progress bars, on standard error."""

import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich import progress
from rich.console import Console

Advance = Callable[[float], None]

_LOG_EVERY_SECONDS = 30
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Keep a file name or label from steering the terminal."""
    return _CONTROL_CHARACTERS.sub("\N{REPLACEMENT CHARACTER}", text)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


class Progress:
    """Live bars on a terminal; an occasional line when standard error is a file."""

    def __init__(self, *, quiet: bool = False, bars: bool = True) -> None:
        self._console = Console(
            stderr=True,
            quiet=quiet,
            markup=False,
            emoji=False,
            highlight=False,
            soft_wrap=True,
            # A notebook gets plain lines, as a file does. Its kernel only poses as a terminal.
            force_jupyter=False,
            force_terminal=False if "ipykernel" in sys.modules else None,
        )
        self._bars = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
            console=self._console,
            transient=True,
            speed_estimate_period=600,
            redirect_stdout=False,
        )
        self._live = self._console.is_terminal and bars and not quiet

    def say(self, message: str) -> None:
        self._console.print(printable(message))

    def skipped(self, entries: Sequence[tuple[str, str]], most: int = 10) -> None:
        """Count what was left out, and name the first few with their reasons."""
        if entries:
            self.say(f"Skipped {len(entries):,}:")
        for name, reason in entries[:most]:
            self.say(f"  {name}: {reason}")
        if len(entries) > most:
            self.say(f"  and {len(entries) - most:,} more, which `fedflock inspect` names.")

    @contextmanager
    def task(self, description: str, total: float | None = None) -> Iterator[Advance]:
        task = self._bars.add_task(printable(description), total=total)
        if self._live:
            self._bars.start()
        started = logged = time.monotonic()
        done = 0.0

        def advance(amount: float) -> None:
            nonlocal done, logged
            self._bars.advance(task, amount)
            done += amount
            now = time.monotonic()
            if not self._live and total and 0 < done < total and now - logged > _LOG_EVERY_SECONDS:
                logged = now
                left = (now - started) * (total / done - 1)
                self.say(f"{description}: {done / total:.0%}, about {duration(left)} left.")

        try:
            yield advance
        finally:
            self._bars.remove_task(task)
            if self._live and not self._bars.tasks:
                self._bars.stop()
