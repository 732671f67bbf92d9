"""One remote file becomes a verified local one, over as many connections as it takes."""

import hashlib
import shutil
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from histofuse.downloads.retrying import Interruption, retried
from histofuse.errors import DownloadError
from histofuse.progress import progress

CHUNK_BYTES = 1 << 20
TIMEOUT_SECONDS = 60
MOST_BYTES = 20_000_000_000  # of a file whose size is not known beforehand

_BUSY = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_CLOSED_EARLY = "the connection closed early"


class Remote(NamedTuple):
    url: str
    size: int | None = None
    checksum: str | None = None  # "algorithm:hexadecimal digest"

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


def connected(url: str, start: int = 0) -> HTTPResponse:
    """Open an address. A fault that may pass is an `Interruption`, and any other answer an `HTTPError`."""
    headers = {"User-Agent": "histofuse"} | ({"Range": f"bytes={start}-"} if start else {})
    try:
        return urlopen(Request(url, headers=headers), timeout=TIMEOUT_SECONDS)
    except HTTPError as error:
        error.close()
        if error.code in _BUSY or error.code >= HTTPStatus.INTERNAL_SERVER_ERROR:
            cause = f"the server answers {error.code} {error.reason}"
            raise Interruption(cause, "Wait a while", error.headers.get("Retry-After")) from error
        raise
    except (OSError, HTTPException) as error:
        raise Interruption(str(getattr(error, "reason", error))) from error


def read_some(response: HTTPResponse, most: int) -> bytes:
    """Read what has arrived, and nothing at the end."""
    try:
        chunk = response.read1(most)
    except (OSError, HTTPException) as error:
        raise Interruption(str(error) or type(error).__name__) from error
    if not chunk and response.length:
        raise Interruption(_CLOSED_EARLY)
    return chunk


def require_space(folder: Path, needed: int) -> None:
    if (free := shutil.disk_usage(folder).free) < needed:
        raise DownloadError(
            f"the download needs {needed / 1e9:,.2f} GB more, and the disk of {folder.parent} has {free / 1e9:,.2f} GB "
            "free. Free some space, or choose another --out."
        )


def partial_path(remote: Remote, folder: Path) -> Path:
    return folder / f"{remote.name}.part"


def fetch(remote: Remote, folder: Path) -> Path:
    """The file, in `folder`. It takes its own name only once it is whole and verified."""
    path, partial = folder / remote.name, partial_path(remote, folder)
    if path.exists():
        return path
    partial.touch()
    retried(remote.url, lambda: _continue(remote, partial), headway=lambda: partial.stat().st_size)
    if not _matches(remote, partial):
        partial.unlink()
        raise DownloadError(
            f"{remote.name} does not have its published size and checksum, so it was deleted. "
            "Run this again. If that fails too, the file at the official address has changed."
        )
    return partial.replace(path)


def _continue(remote: Remote, partial: Path) -> None:
    """Complete the partial file over one connection."""
    start = partial.stat().st_size
    if remote.size is not None and start >= remote.size:
        return
    try:
        response = connected(remote.url, start)
    except HTTPError as error:
        if start and error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return
        raise DownloadError(
            f"{remote.url} answers {error.code} {error.reason}. Try later, or fetch the data from its authors' page."
        ) from error
    with response:
        # A server that ignores the range sends the file from its beginning.
        _receive(remote, response, partial, start if response.status == HTTPStatus.PARTIAL_CONTENT else 0)


def _receive(remote: Remote, response: HTTPResponse, partial: Path, start: int) -> None:
    coming = response.length or max((remote.size or 0) - start, 0)
    require_space(partial.parent, coming)
    with partial.open("ab" if start else "wb") as file, progress(remote.name, coming) as advance:
        while file.tell() <= (remote.size or MOST_BYTES):
            if not (chunk := read_some(response, CHUNK_BYTES)):
                if file.tell() < start + coming:
                    raise Interruption(_CLOSED_EARLY)
                return
            advance(file.write(chunk))


def _matches(remote: Remote, path: Path) -> bool:
    size = path.stat().st_size
    if size > MOST_BYTES or remote.size not in (None, size):
        return False
    if remote.checksum is None:
        return True
    algorithm, _, expected = remote.checksum.partition(":")
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False)).hexdigest() == expected
