"""What a coordinator must remember for a resumed run to keep the first one's promises."""

import secrets
import threading
from collections import Counter
from collections.abc import Sequence

from fedflock.arrays import Arrays
from fedflock.checkpoints import Checkpoint, Checkpoints
from fedflock.federation.account import Absence
from fedflock.progress import Progress

_NAME = "federation"


def saved_members(checkpoints: Checkpoints) -> list[str] | None:
    saved = checkpoints.load(_NAME)
    return saved.facts["members"] if saved else None


class Journal:
    def __init__(self, checkpoints: Checkpoints, members: list[str], progress: Progress) -> None:
        self._checkpoints, self._members, self._progress = checkpoints, members, progress
        facts = saved.facts if (saved := checkpoints.load(_NAME)) else {}
        self.run: str = facts.get("run", secrets.token_hex(32))
        self._absences = Counter({(s, why): n for s, why, n in facts.get("absences", [])})
        self._partial: dict[str, list[str]] = facts.get("partial", {})
        self._releases = Counter({int(c): n for c, n in facts.get("releases", {}).items()})
        self._whole: dict[str, list[str]] = {}
        self._away: set[str] = set()
        self._lock = threading.RLock()
        self._save()

    def note(self, site: str, event: str) -> None:
        """Counted for the report, and said the first time."""
        with self._lock:
            if not self._absences[site, event]:
                self._progress.say(f"Site {site} {event}.")
            self._absences[site, event] += 1
            self._save()

    def note_absence(self, site: str, reason: str) -> None:
        """Also said whenever it takes a site out of a run that it was part of."""
        with self._lock:
            if site not in self._away and self._absences[site, reason]:
                self._progress.say(f"Site {site} {reason}.")
            self._away.add(site)
            self.note(site, reason)

    def note_presence(self, site: str) -> None:
        with self._lock:
            if site in self._away:
                self._away.remove(site)
                self._progress.say(f"Site {site} is back.")

    def absences(self) -> list[Absence]:
        counts = sorted(self._absences.items())
        return [Absence(site=site, reason=why, exchanges=n) for (site, why), n in counts]

    def summed_by(self, question: str) -> list[str] | None:
        """The only sites with which this question may be summed again."""
        return self._partial.get(question) or self._whole.get(question)

    def note_sum(self, question: str, sites: Sequence[str], *, is_whole: bool) -> None:
        with self._lock:
            (self._whole if is_whole else self._partial)[question] = list(sites)
            if not is_whole:  # A resumed run asks every site unless it finds otherwise.
                self._save()

    @property
    def most_releases(self) -> int:
        """The most noisy totals that any one person has been in. Each person is in one cell."""
        return max(self._releases.values(), default=0)

    def try_release(self, cells: Sequence[int], limit: int) -> bool:
        with self._lock:
            if any(self._releases[cell] >= limit for cell in cells):
                return False
            self._releases.update(set(cells))
            self._save()
            return True

    def noisy_total(self, question: str) -> Arrays | None:
        saved = self._checkpoints.load(f"trial-total-{question[:32]}")
        return saved.arrays if saved else None

    def keep_noisy_total(self, question: str, total: Arrays) -> None:
        """Asking again would spend more of the budget. It goes when the trials' states do."""
        self._checkpoints.save(f"trial-total-{question[:32]}", Checkpoint({}, total))

    def _save(self) -> None:
        facts = {
            "run": self.run,
            "members": self._members,
            "absences": [[*key, count] for key, count in self._absences.items()],
            "partial": self._partial,
            "releases": self._releases,
        }
        self._checkpoints.save(_NAME, Checkpoint(facts, {}))
