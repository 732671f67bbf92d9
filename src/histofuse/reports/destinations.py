"""Where results will go, checked before the work starts."""

import mmap
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from histofuse.errors import OutputError
from histofuse.storage import user_path

# How our own results are known. A user's table, page or QuPath annotations may have the same name.
_MARKS = {
    ".csv": (
        rb"\A(?:\xef\xbb\xbf)?"
        rb'(?:[^\n]*,predicted,"?p_|"path","[^"]+\.[^"]+"|slide,path,mpp,tile_mpp,|table,row,part,)'
    ),
    ".geojson": rb'\A\{"type":"FeatureCollection","features":\[\n(?:[^\n]*"objectType":"tile"|\n)',
    ".html": " · histofuse</title>".encode(),
    ".json": rb'"histofuse": "',
    ".parquet": rb"written by histofuse",
}


def check_file(path: str | Path, suffixes: Sequence[str], inputs: Iterable[object] = ()) -> Path:
    """The path of one output, if it can be written and would replace nothing but an earlier result."""
    path = user_path(path)
    if os.path.isdir(path):
        raise OutputError(f"{path} is a folder. Give a file name, such as {path / 'result'}{suffixes[0]}.")
    if path.suffix.lower() not in suffixes:
        raise OutputError(f"{path} must end in {' or '.join(suffixes)}. Give another name.")
    given = [user_path(name) for name in inputs if isinstance(name, str | Path)] if os.path.exists(path) else []
    if any(os.path.exists(name) and path.samefile(name) for name in given):
        raise OutputError(f"{path} is an input, and would be overwritten. Give another --out.")
    if os.path.isfile(path) and not _can_be_replaced(path):
        raise OutputError(
            f"{path} would be overwritten, and is write-protected or no result of histofuse's. "
            "Move it, or give another --out."
        )
    nearest = next(folder for folder in path.absolute().parents if os.path.exists(folder))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise OutputError(f"cannot write {path}: {nearest} is not a folder that can be written. Give another --out.")
    return path


def _can_be_replaced(path: Path) -> bool:
    if not os.access(path, os.R_OK | os.W_OK):
        return False
    if not (mark := _MARKS.get(path.suffix.lower())) or not path.stat().st_size:
        return True
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return bool(re.search(mark, content))


def check_folder(folder: str | Path, names: Iterable[str], inputs: Sequence[object] = ()) -> Path:
    for name in names:
        check_file(Path(folder) / name, [Path(name).suffix.lower()], inputs)
    return user_path(folder)


def distinct_stems(paths: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """A name for each input's outputs. No two are equal, even where a file system ignores letter case."""
    seen, stems = Counter({name.casefold() for name in taken}), []
    for path in paths:
        stem = base = re.sub(r'[<>:"|?*\\#\x00-\x1f]', "_", Path(path).name if "#" in path else Path(path).stem)[:100]
        while seen[stem.casefold()]:
            seen[base.casefold()] += 1
            stem = f"{base}-{seen[base.casefold()]}"
        seen[stem.casefold()] = 1
        stems.append(stem)
    return stems
