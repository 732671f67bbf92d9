"""Names of files, patients and labels, as people type them."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from histofuse.errors import DataError, listing
from histofuse.images.ref import Region

# The parts of a data set's own split, under the names that they go by.
PARTS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("valid", "val", "validation"), "valid"),
    **dict.fromkeys(("test", "testing"), "test"),
}
PLAINLY_POSITIVE = frozenset({"malignant", "tumour", "tumor", "cancer"})

_WHOLE_NUMBER = re.compile(r"([0-9]+)[.,]0+")
_DASH = re.compile(r"[\u2010-\u2015\u2212]")
_IDLE_SPACE = re.compile(r"(?<![0-9]) | (?![0-9])")  # 1 23 is not 12 3
_ACCESSION = re.compile(r"([a-z]{0,2}s[a-z]?-?[0-9]{2}-[0-9]{3,})[-_.]?[a-h][-_.]?[0-9]{0,2}")
_GUARD = re.compile(r"'(?=\s*[=+\-@])")
_WORD = re.compile(r"[0-9]+|[^\W0-9_]+")


def folded(text: str) -> str:
    """The same for texts that differ only in letter case, spacing or the encoding of accents."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def one_spelling(values: Sequence[str], key: Callable[[str], str] = folded) -> list[str]:
    """Each value in the commonest of the spellings that `key` cannot tell apart, whatever their order."""
    counts = Counter(values)
    chosen = {key(value): value for value in sorted(counts, key=lambda value: (counts[value], value))}
    spelling = {value: unicodedata.normalize("NFC", " ".join(chosen[key(value)].split())) for value in counts}
    return [spelling[value] for value in values]


def without_zero_decimals(cell: str) -> str:
    """A column of whole numbers that once had a gap comes back from pandas as 0.0, 1.0 and so on."""
    return match[1] if (match := _WHOLE_NUMBER.fullmatch(cell)) else cell


def surely_one_patient(name: str) -> str:
    """The same for P 001 and p001, for any kind of dash, and for 12 and 12.0."""
    return _IDLE_SPACE.sub("", _DASH.sub("-", without_zero_decimals(folded(name))))


def perhaps_one_patient(name: str) -> str:
    """Also the same for 007 and 7, P-1 and P_01, or two blocks of one accession, S21-1234-A1 and S21-1234-B2.

    Such ids keep their names, and no split parts them.
    """
    sure = surely_one_patient(name)
    words = _WORD.findall(match[1] if (match := _ACCESSION.fullmatch(sure)) else sure)
    return " ".join(word.lstrip("0") or "0" for word in words) or sure


def printable(path: str | Path) -> str:
    """A path as text that can be written out, even when its bytes are not UTF-8."""
    text = os.fspath(path)
    return text if text.isascii() else os.fsencode(text).decode(errors="backslashreplace")


def unguarded(cell: str) -> str:
    """Drop the apostrophe that outputs put before a cell which a spreadsheet would run as a formula."""
    return cell[1:] if cell[:1] == "'" and _GUARD.match(cell) else cell


def file_name(path: str) -> str:
    """The last part of a path written with either kind of slash."""
    return path.rpartition("/")[2].rpartition("\\")[2]


def row_name(file: str, row: int) -> str:
    """What outputs call one image of an HDF5 file."""
    return f"{file}#{row}"


def tile_name(slide: str, region: Region) -> str:
    """What outputs call one tile of a slide."""
    return f"{slide}@{region.x},{region.y}"


def patients_by_pattern(paths: Iterable[str], pattern: str) -> list[str]:
    """From each file name: the pattern's group `patient`, or else its first group, or else the whole match."""
    expression = re.compile(pattern)
    group = expression.groupindex.get("patient", min(expression.groups, 1))
    names = [file_name(printable(path)) for path in paths]
    patients = [(match[group] or "").strip() if (match := expression.search(name)) else "" for name in names]
    if unmatched := list(dict.fromkeys(name for name, patient in zip(names, patients, strict=True) if not patient)):
        raise DataError(
            f"--patient-pattern '{pattern}' finds no patient in {counted(len(unmatched), 'file name')}\n"
            f"{listing(unmatched)}\nWrite a pattern that fits every name, with the patient in its first group."
        )
    return patients


def counted(count: int, noun: str) -> str:
    """Such as "1 image" or "1,200 images"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
