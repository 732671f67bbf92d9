"""Feature vectors by content, in one SQLite file that several runs can share. Trouble with it costs only time."""

import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import xxhash

from histofuse.errors import OutputError
from histofuse.storage import cache_folder, warn_without_cache

_CHECK_BYTES = 8


def entry_key(block_key: str, content_digest: bytes) -> bytes:
    return xxhash.xxh3_128_digest(block_key.encode() + content_digest)


class FeatureCache:
    """Any thread may call it. An entry that fails its checksum is a miss."""

    def __init__(self) -> None:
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


def _sealed(key: bytes, value: bytes) -> bytes:
    return xxhash.xxh3_64_digest(key + value) + value
