"""An archive's ordinary files are written below one folder. Nothing else in it is trusted."""

import gzip
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import IO

from histofuse.downloads.transfer import CHUNK_BYTES
from histofuse.errors import DownloadError
from histofuse.progress import progress

LEAST_BYTES_ON_DISK = 4096  # so that a flood of empty files also meets the limit

Members = Iterator[tuple[str, IO[bytes] | gzip.GzipFile]]


def unpack(archive: Path, folder: Path, most_bytes: int) -> None:
    """Unpack a .tar.gz, .zip or .gz file, or copy any other. An archive that is damaged or unsafe is deleted."""
    try:
        _write_members(archive, folder, most_bytes)
    except (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, ValueError) as error:
        archive.unlink()
        raise DownloadError(
            f"{archive.name} cannot be unpacked: {error}. It was deleted: run this again to fetch it afresh."
        ) from error


def _write_members(archive: Path, folder: Path, most_bytes: int) -> None:
    written = position = 0
    with archive.open("rb") as packed, progress(f"unpacking {archive.name}", archive.stat().st_size) as advance:
        for name, content in _members(archive.name, packed):
            path = _place(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            written += LEAST_BYTES_ON_DISK
            with content, path.open("wb") as file:
                while written <= most_bytes and (chunk := content.read(CHUNK_BYTES)):
                    written += file.write(chunk)
                    advance(packed.tell() - position)
                    position = packed.tell()
            if written > most_bytes:
                raise ValueError(f"it holds over {most_bytes:,} bytes, far more than this data set")


def _place(folder: Path, name: str) -> Path:
    # Windows's rules are the stricter: they know drives and both kinds of slash.
    path = PureWindowsPath(name)
    if path.anchor or not path.parts or ".." in path.parts or ":" in name:
        raise ValueError(f"{name!r} would be written outside its folder")
    return folder.joinpath(*path.parts)


def _members(name: str, packed: IO[bytes]) -> Members:
    if name.endswith(".tar.gz"):
        yield from _tar_members(packed)
    elif name.endswith(".zip"):
        yield from _zip_members(packed)
    elif name.endswith(".gz"):
        yield name.removesuffix(".gz"), gzip.GzipFile(fileobj=packed)
    else:
        yield name, packed


def _tar_members(packed: IO[bytes]) -> Members:
    with gzip.GzipFile(fileobj=packed) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            if member.isfile() and (content := archive.extractfile(member)):
                yield member.name, content
            elif not member.isdir():
                raise ValueError(f"{member.name!r} is a link or a device")
        # gzip checks its own sum only at the very end, past the last member.
        while stream.read(CHUNK_BYTES):
            pass


def _zip_members(packed: IO[bytes]) -> Members:
    with zipfile.ZipFile(packed) as archive:
        for member in archive.infolist():
            if stat.S_ISLNK(member.external_attr >> 16):
                raise ValueError(f"{member.filename!r} is a link")
            if not member.is_dir():
                yield member.filename, archive.open(member)
