"""What a site must remember across restarts to keep its promises. It never leaves the site."""

import sqlite3
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from fedflock.errors import FedflockError
from fedflock.federation.remote.letters import Refusal

_KEPT_SECONDS = 365 * 86_400
_SCHEMA = """
    PRAGMA journal_mode = WAL;
    CREATE TABLE IF NOT EXISTS nonces (nonce TEXT PRIMARY KEY, time REAL) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS pins (key TEXT PRIMARY KEY, value TEXT, time REAL) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS costs (person TEXT PRIMARY KEY, cost REAL) WITHOUT ROWID;
"""


class Ledger:
    def __init__(self, path: Path) -> None:
        path.touch(mode=0o600)
        self._database = sqlite3.connect(path, check_same_thread=False)
        try:
            self._database.executescript(_SCHEMA)
            with self._database as database:
                for table in ("nonces", "pins"):
                    database.execute(
                        f"DELETE FROM {table} WHERE time < ?", [time.time() - _KEPT_SECONDS]
                    )
        except sqlite3.Error as error:
            raise FedflockError(
                f"The ledger {path} cannot be used ({error}): restore it from a copy."
            ) from None

    def close(self) -> None:
        self._database.close()

    def use_nonce(self, nonce: str) -> None:
        try:
            with self._database as database:
                database.execute("INSERT INTO nonces VALUES (?, ?)", [nonce, time.time()])
        except sqlite3.IntegrityError:
            raise Refusal("repeated", "These masks were used before.") from None

    def pin(self, key: str, value: str) -> bool:
        """Remember the first value given for a key, and say whether this is that value."""
        with self._database as database:
            database.execute(
                "INSERT OR IGNORE INTO pins VALUES (?, ?, ?)", [key, value, time.time()]
            )
            (first,) = database.execute("SELECT value FROM pins WHERE key = ?", [key]).fetchone()
        return bool(first == value)

    def spend(self, people: Sequence[str], cost: float, allows: Callable[[float], bool]) -> None:
        """Charge each of these people, or nobody if the highest sum would not be allowed."""
        with self._database as database:
            database.executemany(
                "INSERT INTO costs VALUES (?, ?) "
                "ON CONFLICT (person) DO UPDATE SET cost = cost + excluded.cost",
                ((person, cost) for person in people),
            )
            if not allows(self.highest_cost()):
                raise Refusal("budget", "One more total would pass this site's policy.epsilon.")

    def highest_cost(self) -> float:
        return float(self._database.execute("SELECT max(cost) FROM costs").fetchone()[0] or 0)
