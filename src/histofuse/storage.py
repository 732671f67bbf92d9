"""Where the cache lives, and how a file is written whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import xxhash
from platformdirs import user_cache_path

from histofuse.errors import OutputError

CACHE_ADVICE = "Free some space there, or set HISTOFUSE_CACHE to a folder that can be written."


def cache_folder(part: str) -> Path:
    """One part of the cache, made if need be."""
    folder = Path(os.environ.get("HISTOFUSE_CACHE") or user_cache_path("histofuse")).expanduser() / part
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    except OSError as error:
        raise OutputError(f"cannot use the cache at {folder}: {error.strerror}. {CACHE_ADVICE}") from error
    return folder


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Yield a draft path beside `path`, which takes its place only if the block succeeds."""
    draft = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        draft.replace(path)
    except OSError as error:
        cause = error.strerror or error
        raise OutputError(f"cannot write {path}: {cause}. Free some space, or choose another place.") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def write_sealed(path: Path, content: bytes) -> None:
    """Write a file of the cache, with a checksum."""
    with written_whole(path) as draft, draft.open("wb") as file:
        file.write(xxhash.xxh3_128_digest(content))
        file.write(content)


def read_sealed(path: Path) -> bytes | None:
    """What `write_sealed` wrote, or None if the file is absent or damaged."""
    with suppress(OSError), path.open("rb") as file:
        checksum, content = file.read(16), file.read()
        if xxhash.xxh3_128_digest(content) == checksum:
            return content
    return None
