"""The paths in a table become files on this machine."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from histofuse.cohort.names import folded


def located(folder: Path, given: Iterable[str]) -> list[str]:
    """Absolute paths, from paths with either kind of slash. An empty one stays empty."""
    start, listed = str(folder.resolve()), cache(_names_in)
    paths = (own and os.path.normpath(os.path.join(start, own.replace("\\", "/"))) for own in given)
    return [path if not path or os.path.lexists(path) else _as_spelt_on_disk(path, listed) for path in paths]


def _as_spelt_on_disk(path: str, listed: Callable[[str], Mapping[str, list[str]]]) -> str:
    """Windows and macOS overlook letter case and the encoding of accents, so a table made there may differ in both."""
    found, *parts = Path(path).parts
    for part in parts:
        alike = listed(found).get(folded(part), [])
        if part not in alike and len(alike) != 1:
            return path
        found = os.path.join(found, part if part in alike else alike[0])
    return found


def _names_in(folder: str) -> Mapping[str, list[str]]:
    names = defaultdict(list)
    with suppress(OSError):
        for name in os.listdir(folder):
            names[folded(name)].append(name)
    return names
