"""One remote file becomes a verified local one, over as many connections as it takes."""

import hashlib
import shutil
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from histofuse.errors import DownloadError
from histofuse.progress import progress

CHUNK_BYTES = 1 << 20
TIMEOUT_SECONDS = 60
FRUITLESS_ATTEMPTS = 3
MOST_BYTES = 20_000_000_000  # of a file whose size is not known beforehand


class Remote(NamedTuple):
    url: str
    size: int | None = None
    checksum: str | None = None  # "algorithm:hexadecimal digest"

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


def connected(url: str, start: int = 0) -> HTTPResponse:
    headers = {"User-Agent": "histofuse"} | ({"Range": f"bytes={start}-"} if start else {})
    return urlopen(Request(url, headers=headers), timeout=TIMEOUT_SECONDS)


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
    farthest, fruitless = partial.stat().st_size, 0
    while cause := _continue(remote, partial):
        reached = partial.stat().st_size
        farthest, fruitless = (reached, 0) if reached > farthest else (farthest, fruitless + 1)
        if fruitless == FRUITLESS_ATTEMPTS:
            raise DownloadError(
                f"cannot download {remote.url}: {cause}. Check the connection and run this again: it will resume."
            )
    if not _matches(remote, partial):
        partial.unlink()
        raise DownloadError(
            f"{remote.name} does not have its published size and checksum, so it was deleted. "
            "Run this again. If that fails too, the file at the official address has changed."
        )
    return partial.replace(path)


def _continue(remote: Remote, partial: Path) -> str | None:
    """Add to the partial file over one connection. Returns why it is still incomplete, if it is."""
    start = partial.stat().st_size
    if remote.size is not None and start >= remote.size:
        return None
    try:
        response = connected(remote.url, start)
    except HTTPError as error:
        error.close()
        if start and error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return None
        if error.code >= HTTPStatus.INTERNAL_SERVER_ERROR:
            return f"the server answers {error.code} {error.reason}"
        raise DownloadError(
            f"{remote.url} answers {error.code} {error.reason}. Try later, or fetch the data from its authors' page."
        ) from error
    except (OSError, HTTPException) as error:
        return str(getattr(error, "reason", error))
    with response:
        # A server that ignores the range sends the file from its beginning.
        return _receive(remote, response, partial, start if response.status == HTTPStatus.PARTIAL_CONTENT else 0)


def _receive(remote: Remote, response: HTTPResponse, partial: Path, start: int) -> str | None:
    coming = response.length or max((remote.size or 0) - start, 0)
    require_space(partial.parent, coming)
    with partial.open("ab" if start else "wb") as file, progress(remote.name, coming) as advance:
        while file.tell() <= (remote.size or MOST_BYTES):
            try:
                chunk = response.read1(CHUNK_BYTES)
            except (OSError, HTTPException) as error:
                return str(error) or type(error).__name__
            if not chunk:
                return "the connection closed early" if file.tell() < start + coming else None
            advance(file.write(chunk))
    return None


def _matches(remote: Remote, path: Path) -> bool:
    size = path.stat().st_size
    if size > MOST_BYTES or remote.size not in (None, size):
        return False
    if remote.checksum is None:
        return True
    algorithm, _, expected = remote.checksum.partition(":")
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False)).hexdigest() == expected
