"""Fetch a public data set from its official address, verify it and unpack it."""

import json
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from urllib.error import HTTPError

from histofuse.downloads.public_sets import PUBLIC_SETS, PublicSet
from histofuse.downloads.retrying import retried
from histofuse.downloads.transfer import Remote, connected, fetch, partial_path, read_some, require_space
from histofuse.downloads.unpacking import unpack
from histofuse.errors import DownloadError, OptionError, OutputError, suggestion
from histofuse.storage import user_path

__all__ = ["PUBLIC_SETS", "dataset_named", "download_dataset"]

RECEIPT = ".histofuse-download"  # marks a finished download, and keeps its addresses and terms with it
MOST_RECORD_BYTES = 5_000_000
UNPACKING_MARGIN = 4  # an archive may hold this many times the estimate for its data set

_CHECKSUM = re.compile(r"md5:[0-9a-f]{32}|sha256:[0-9a-f]{64}")


def dataset_named(name: str) -> PublicSet:
    if name not in PUBLIC_SETS:
        raise OptionError(f"unknown data set '{name}'. {suggestion(name, PUBLIC_SETS)}")
    return PUBLIC_SETS[name]


def download_dataset(name: str, out: str | Path) -> Path:
    """The folder `out/name`, which appears only when it is complete. Called again, this resumes or does nothing."""
    dataset = dataset_named(name)
    folder = user_path(out) / name
    try:
        if (folder / RECEIPT).exists():
            return folder
        if folder.exists() and any(folder.iterdir()):
            raise OutputError(f"{folder} exists and is not a finished download. Move it, or choose another --out.")
        _fill(folder, dataset)
    except OSError as error:
        raise OutputError(
            f"cannot write {folder}: {error.strerror or error}. Free some space, or choose another --out."
        ) from error
    return folder


def _fill(folder: Path, dataset: PublicSet) -> None:
    workshop = folder.with_name(f".{folder.name}.downloading")
    draft = workshop / "unpacked"
    remotes = _as_recorded(dataset.files, dataset.record) if dataset.record else dataset.files
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    try:
        require_space(workshop, sum(_bytes_to_come(remote, workshop) for remote in remotes) + dataset.unpacked_bytes)
        archives = [fetch(remote, workshop) for remote in remotes]
        require_space(workshop, dataset.unpacked_bytes)
        for archive in archives:
            unpack(archive, draft, UNPACKING_MARGIN * dataset.unpacked_bytes)
        receipt = [dataset.title, dataset.terms, *(remote.url for remote in remotes), ""]
        (draft / RECEIPT).write_text("\n".join(receipt), encoding="utf-8")
        if folder.exists():
            folder.rmdir()
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    shutil.rmtree(workshop)


def _bytes_to_come(remote: Remote, workshop: Path) -> int:
    held = sum(
        path.stat().st_size for path in (workshop / remote.name, partial_path(remote, workshop)) if path.exists()
    )
    return max((remote.size or 0) - held, 0)


def _record_at(url: str) -> bytes:
    content = b""
    with connected(url) as response:
        while len(content) < MOST_RECORD_BYTES and (chunk := read_some(response, MOST_RECORD_BYTES)):
            content += chunk
    return content


def _as_recorded(files: Sequence[Remote], url: str) -> Sequence[Remote]:
    """The files with the sizes and sums of a Zenodo record. The record chooses no address and no file name."""
    try:
        entries = {entry["key"]: entry for entry in json.loads(retried(url, lambda: _record_at(url)))["files"]}
        remotes = [Remote(file.url, int(entries[file.name]["size"]), entries[file.name]["checksum"]) for file in files]
        if not all(_CHECKSUM.fullmatch(str(remote.checksum)) for remote in remotes):
            raise ValueError("an unknown kind of checksum")
    except HTTPError as error:
        raise DownloadError(f"cannot read the checksums at {url}: {error}. Try later.") from error
    except (ValueError, KeyError, TypeError) as error:
        raise DownloadError(
            f"{url} does not give a size and a checksum for every file ({error}). Fetch them from Zenodo by hand."
        ) from error
    return remotes
