"""The paths in a table become files on this machine, or tiles and rows of them."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from histofuse.cohort.hdf5 import SUFFIXES as HDF5_SUFFIXES
from histofuse.cohort.names import folded, unguarded
from histofuse.images.discovery import FOREIGN_SLIDE_SUFFIXES, PICTURE_SUFFIXES, SLIDE_SUFFIXES, is_hidden_name

ID_LEVELS = 3  # the folder itself and two below it, as in slides/<download id>/slide.svs

_SUFFIXES = (*PICTURE_SUFFIXES, *SLIDE_SUFFIXES, *FOREIGN_SLIDE_SUFFIXES, *HDF5_SUFFIXES)
_PART = re.compile(r"(?P<file>.+)(?:#(?P<row>[0-9]{1,9})|@(?P<x>-?[0-9]{1,9}),(?P<y>-?[0-9]{1,9}))")
_AFTER_ID = re.compile(r"\.(?:ome|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})$")  # TCGA adds a UUID
_PATHS_TRIED = 20


class Location(NamedTuple):
    """A file, and the row or the tile's (x, y) that a name such as file.h5#12 or slide.tif@150,350 picks from it."""

    file: str
    row: int | None = None
    corner: tuple[int, int] | None = None


class Locator:
    """Finds names from one folder. With `by_id`, a name may lack its suffix and its subfolders."""

    def __init__(self, folder: Path, by_id: bool = False) -> None:
        self.folder, self._by_id = str(folder.resolve()), by_id
        self.ambiguous: dict[str, list[str]] = {}  # the ids that fit several files
        self._names_in, self._ids_in, self._whole = cache(_names_in), cache(_ids_in), cache(self._file)

    def locate(self, name: str) -> Location:
        """As `find`, but a file that is not there gets the path where it should be. An empty name stays empty."""
        return (self.find(name) or Location(self._absolute(name))) if name else Location("")

    def find(self, name: str) -> Location | None:
        """Find what a name stands for. A real file of that very name comes first."""
        if os.path.isfile(path := self._absolute(name)):  # a folder may share a slide's id, as a MIRAX slide's does
            return Location(path)
        if (part := _PART.fullmatch(name)) and (file := self._whole(part["file"], True)):
            if part["x"]:
                return Location(file, corner=(int(part["x"]), int(part["y"])))
            if file.lower().endswith(HDF5_SUFFIXES):
                return Location(file, int(part["row"]))
        if file := self._file(name, self._by_id):
            return Location(file)
        return self.find(bare) if (bare := unguarded(name)) != name else None

    def _absolute(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.folder, name.replace("\\", "/")))

    def _file(self, name: str, by_id: bool) -> str | None:
        path = self._absolute(name)
        found = path if os.path.lexists(path) else self._as_spelt_on_disk(path)
        if (found and not os.path.isdir(found)) or not by_id or name.lower().endswith(_SUFFIXES):
            return found
        parent, stem = os.path.split(path)
        for depth in range(ID_LEVELS if parent == self.folder else 1):
            if files := self._ids_in(parent, depth).get(folded(stem)):
                if len(files) == 1:
                    return files[0]
                self.ambiguous[name] = [os.path.relpath(file, self.folder) for file in files]
                break
        return found

    def _as_spelt_on_disk(self, path: str) -> str | None:
        """Windows and macOS overlook letter case and the encoding of accents, so a table made there may differ."""
        found, *parts = Path(path).parts
        for part in parts:
            alike = self._names_in(found).get(folded(part), [])
            if part not in alike and len(alike) != 1:
                return None
            found = os.path.join(found, part if part in alike else alike[0])
        return found


def locator_for(table: Path, names: Sequence[str], by_id: bool = False) -> Locator:
    """Choose the one folder from which all of a table's paths count: its own, unless none of them is there.

    A table of results keeps the paths as they were given: from a folder that its run recorded, or the working one.
    """
    names = list(filter(None, names))
    tried = names[:: max(1, len(names) // _PATHS_TRIED)]
    own = Locator(table.parent, by_id)
    if any(map(own.find, tried)) or own.ambiguous:
        return own
    others = (Locator(other, by_id) for other in (*_recorded_folders(table), Path.cwd()))
    return next((other for other in others if any(map(other.find, tried))), own)


def _recorded_folders(table: Path) -> list[Path]:
    for record in (f"{table.stem.removesuffix('.tiles')}.run.json", "metrics.json"):
        with suppress(OSError, ValueError, LookupError, TypeError):
            return [table.parent / own for own in json.loads(table.with_name(record).read_bytes())["data"]["folders"]]
    return []


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with suppress(OSError, ValueError), os.scandir(folder) as entries:
        return list(entries)
    return []


def _names_in(folder: str) -> dict[str, list[str]]:
    names = defaultdict(list)
    for entry in _entries(folder):
        names[folded(entry.name)].append(entry.name)
    return names


def _ids_in(folder: str, depth: int) -> dict[str, list[str]]:
    """List the images, slides and feature files that lie so many folders down, under their names without a suffix."""
    entries = _entries(folder)
    for _ in range(depth):
        entries = [inner for entry in entries if not is_hidden_name(entry.name) for inner in _entries(entry.path)]
    files = defaultdict(list)
    for entry in sorted(entries, key=os.fspath):
        if entry.name.lower().endswith(_SUFFIXES):
            stem = folded(os.path.splitext(entry.name)[0])
            for name in {stem, _AFTER_ID.sub("", stem)}:
                files[name].append(entry.path)
    return files
