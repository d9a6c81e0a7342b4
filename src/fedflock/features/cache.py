"""Frozen features on disk, by image content and settings, so that none is computed twice."""

import hashlib
import sqlite3
import threading
from collections.abc import Sequence
from contextlib import closing, suppress

from fedflock.files import cache_folder

MAX_BYTES = 2 * 2**30
_ACCESS = threading.Lock()


class FeatureCache:
    """Drops its oldest entries past `MAX_BYTES`. A full disk or a damaged file only costs time."""

    def __init__(self, settings: str) -> None:
        self._salt = hashlib.sha256(settings.encode()).digest()[:16]
        self._path = cache_folder() / "features.sqlite"

    def get(self, digests: Sequence[bytes]) -> list[bytes | None]:
        with _ACCESS, suppress(sqlite3.Error, OSError), closing(self._connect()) as database:
            query = "SELECT value FROM features WHERE key = ?"
            rows = (database.execute(query, [self._salt + key]).fetchone() for key in digests)
            return [row and row[0] for row in rows]
        return [None] * len(digests)

    def put(self, entries: dict[bytes, bytes]) -> None:
        with _ACCESS, suppress(sqlite3.Error, OSError), closing(self._connect()) as database:
            rows = [(self._salt + digest, value) for digest, value in entries.items()]
            database.executemany("INSERT OR IGNORE INTO features VALUES (?, ?)", rows)
            (used,) = database.execute(
                "SELECT (page_count - freelist_count) * page_size "
                "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
            ).fetchone()
            if used > MAX_BYTES:
                database.execute(
                    "DELETE FROM features WHERE rowid <= "
                    "(SELECT min(rowid) + (max(rowid) - min(rowid)) / 4 FROM features)"
                )
            database.commit()

    def _connect(self) -> sqlite3.Connection:
        self._path.touch(mode=0o600)
        database = sqlite3.connect(self._path)
        database.execute("PRAGMA synchronous = OFF")
        database.execute("CREATE TABLE IF NOT EXISTS features (key BLOB UNIQUE, value BLOB)")
        return database
