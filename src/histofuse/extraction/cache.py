"""Feature vectors by content, in one SQLite file that several runs can share. Trouble with it costs only time."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import xxhash

from histofuse.errors import OptionError, OutputError
from histofuse.storage import cache_folder, warn_without_cache

_CHECK_BYTES = 8
_USUAL_GIGABYTES = "20"  # twice what densenet-glcm stores for the whole of PCam
_DROPPED_AT_A_TIME = 256


def entry_key(block_key: str, content_digest: bytes) -> bytes:
    return xxhash.xxh3_128_digest(block_key.encode() + content_digest)


class FeatureCache:
    """Any thread may call it. An entry that fails its checksum is a miss. When it is full, the oldest go."""

    def __init__(self) -> None:
        self._most_bytes = _most_bytes()
        self._lock = threading.Lock()
        self._database: sqlite3.Connection | None = None
        self._path: Path | None = None
        self._started_afresh = False
        with self._guarded():
            self._open()

    def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        rows = []
        with self._guarded():
            if self._database and keys:
                query = f"SELECT key, value FROM features WHERE key IN ({','.join('?' * len(keys))})"
                rows = self._database.execute(query, keys).fetchall()
        return {
            key: stored[_CHECK_BYTES:]
            for key, stored in rows
            if isinstance(stored, bytes) and _sealed(key, stored[_CHECK_BYTES:]) == stored
        }

    def put(self, entries: Mapping[bytes, bytes]) -> None:
        rows = [(key, _sealed(key, value)) for key, value in entries.items()]
        with self._guarded():
            if self._database and rows:
                with self._database:
                    _make_room(self._database, self._most_bytes)
                    self._database.executemany("INSERT OR REPLACE INTO features VALUES (?, ?)", rows)

    def close(self) -> None:
        if self._database:
            self._database.close()
        self._database = None

    def _open(self) -> None:
        self._path = cache_folder("features") / "features.sqlite"
        self._database = sqlite3.connect(self._path, timeout=60, check_same_thread=False)
        self._database.execute("PRAGMA page_size = 16384")
        with suppress(sqlite3.OperationalError):  # another run is setting it at this moment
            self._database.execute("PRAGMA journal_mode = WAL")
        self._database.execute("PRAGMA synchronous = OFF")
        self._database.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, value BLOB)")

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except (sqlite3.Error, OutputError) as error:
                self.close()
                damaged = getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))
                if not (damaged and self._start_afresh()):
                    warn_without_cache(getattr(error.__cause__, "strerror", None) or str(error))

    def _start_afresh(self) -> bool:
        if self._started_afresh or not self._path:
            return False
        self._started_afresh = True
        try:
            for file in self._path.parent.glob(f"{self._path.name}*"):
                file.unlink(missing_ok=True)
            self._open()
        except (OSError, sqlite3.Error):
            self.close()
        return self._database is not None


def _most_bytes() -> float:
    given = os.environ.get("HISTOFUSE_CACHE_GB") or _USUAL_GIGABYTES
    with suppress(ValueError):
        if float(given) >= 0:
            return float(given) * 1e9
    raise OptionError(f"HISTOFUSE_CACHE_GB is '{given}'. Give a number of gigabytes, such as {_USUAL_GIGABYTES}.")


def _make_room(database: sqlite3.Connection, most_bytes: float) -> None:
    """SQLite reuses the freed pages, so the file stops growing."""
    used = """SELECT (page_count - freelist_count) * page_size
              FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
    oldest = "DELETE FROM features WHERE rowid IN (SELECT rowid FROM features ORDER BY rowid LIMIT ?)"
    while database.execute(used).fetchone()[0] > most_bytes:
        if not database.execute(oldest, [_DROPPED_AT_A_TIME]).rowcount:
            break


def _sealed(key: bytes, value: bytes) -> bytes:
    return xxhash.xxh3_64_digest(key + value) + value
