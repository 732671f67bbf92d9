"""Where the cache lives, and how a file is written whole or not at all."""

import logging
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import xxhash
from platformdirs import user_cache_path

from histofuse.errors import OptionError, OutputError

CACHE_ADVICE = "Free some space there, or set HISTOFUSE_CACHE to a folder that can be written."

_DRAFT = ".histofuse-{}.partial"
_SECONDS_UNTIL_ABANDONED = 3600


def user_path(path: str | os.PathLike[str]) -> Path:
    """With ~ as the home folder. Unlike `Path.expanduser`, it leaves a name such as ~scan.png alone."""
    if not isinstance(path, str | os.PathLike):
        raise OptionError(f"a path was expected, not a {type(path).__name__}. Save it as a file, and give its path.")
    return Path(os.path.expanduser(path))


def cache_folder(part: str) -> Path:
    """One part of the cache, made if need be."""
    folder = user_path(os.environ.get("HISTOFUSE_CACHE") or user_cache_path("histofuse")) / part
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    except OSError as error:
        raise OutputError(f"cannot use the cache at {folder}: {error.strerror}. {CACHE_ADVICE}") from error
    return folder


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Write atomically: yield a draft path beside `path`, which takes its place only if the block succeeds."""
    with draft_of(path) as draft:
        yield draft
        move_into_place(draft, path)


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """Yield a hidden path beside `path`, and remove whatever is still there afterwards."""
    draft = path.with_name(_DRAFT.format(secrets.token_hex(6)))
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            _sweep(path.parent.absolute())
            yield draft
    finally:
        with suppress(OSError):
            draft.unlink()


def move_into_place(draft: Path, path: Path) -> None:
    with suppress(OSError):  # a file that was private stays so
        shutil.copymode(path, draft)
    draft.replace(path)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's errors into a refusal that names `path`."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise OutputError(f"cannot write {path}: {cause}. Free some space, or choose another place.") from error


@cache
def _sweep(folder: Path) -> None:
    """Remove the drafts that killed runs left. A recent one may be another run's, still being written."""
    for draft in folder.glob(_DRAFT.format("*")):
        with suppress(OSError):
            if time.time() - draft.stat().st_mtime > _SECONDS_UNTIL_ABANDONED:
                draft.unlink()


def keep(part: str, name: str, content: bytes) -> None:
    """Put a file in the cache, with a checksum. If that fails, only time is lost."""
    try:
        with written_whole(cache_folder(part) / name) as draft, draft.open("wb") as file:
            file.write(xxhash.xxh3_128_digest(content))
            file.write(content)
    except OutputError as error:
        warn_without_cache(getattr(error.__cause__, "strerror", None) or "it cannot be written")


def kept(part: str, name: str) -> bytes | None:
    """What `keep` was given, or None if the file is absent or damaged."""
    with suppress(OSError, OutputError), (cache_folder(part) / name).open("rb") as file:
        checksum, content = file.read(16), file.read()
        if xxhash.xxh3_128_digest(content) == checksum:
            return content
    return None


@cache
def warn_without_cache(cause: str) -> None:
    logging.getLogger("histofuse").warning("Going on without part of the cache: %s. %s", cause, CACHE_ADVICE)
