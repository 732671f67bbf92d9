"""A user's own folders: class/image or class/patient/image, perhaps under train/ and test/."""

from collections.abc import Sequence
from itertools import pairwise, zip_longest
from typing import NamedTuple

from histofuse.cohort.layouts.found import File, Found, passed_over
from histofuse.cohort.names import PARTS, PLAINLY_POSITIVE, counted, folded
from histofuse.cohort.options import DataOptions, magnification_name
from histofuse.errors import DataError, listing
from histofuse.images.discovery import has_slide_name, is_slide
from histofuse.images.ref import ImageRef

_LAYOUTS = "Arrange the images as class/image or class/patient/image, or give a table of path, label and patient."
_USUAL_LENSES = {f"{times}X" for times in (4, 5, 10, 20, 40, 60, 63, 100, 200, 400, 1000)}


class _Place(NamedTuple):
    official: str
    diagnosis: str
    patient: str
    magnification: str
    below: str  # the folder inside the patient's


def read(files: Sequence[File], options: DataOptions) -> Found:
    if slides := [file.relative for file in files if has_slide_name(file.name)] or _first_if_slide(files):
        raise DataError(
            f"the folder holds whole slides\n{listing(slides)}\n"
            "List them in a table of path, label and patient, and pass the table with --mpp."
        )
    folders = [file.relative.rpartition("/")[0] for file in files]
    places = _places(set(folders))
    placed = [(file, places[folder]) for file, folder in zip(files, folders, strict=True)]
    kept = [(file, place) for file, place in placed if place.diagnosis]
    if not kept:
        raise DataError(f"the images, such as {files[0].relative}, are in no class folder. {_LAYOUTS}")
    columns: dict[str, Sequence[str]] = {
        "path": [file.relative for file, _ in kept],
        **{column: [getattr(place, column) for _, place in kept] for column in _Place._fields[:-1]},
    }
    classed = [place for place in places.values() if place.diagnosis]
    _refuse_classes_one_level_down(classed)
    loose = [file.relative for file, place in kept if not place.patient]
    if 0 < len(loose) < len(kept) and options.patient_pattern is None:
        raise DataError(
            f"there is no patient folder for {counted(len(loose), 'image')}, though the others have one\n"
            f"{listing(loose)}\nMove them into class/patient/, or take every patient from --patient-pattern."
        )
    notes = passed_over([file.relative for file, place in placed if not place.diagnosis], "in no class folder")
    if options.patient_pattern is None:
        notes += _deeper_levels(classed)
    return Found("folders", [ImageRef(file.path) for file, _ in kept], columns, notes=notes)


def _first_if_slide(files: Sequence[File]) -> list[str]:
    return [files[0].relative] if is_slide(files[0].path) else []


def _places(folders: set[str]) -> dict[str, _Place]:
    levels = {folder: [level.strip() for level in folder.split("/")] if folder else [] for folder in folders}
    already_split = all(folded(own[0]) in PARTS for own in levels.values() if own)
    # 40X is never a class or a patient. 40 or x40 could be, unless all the folders at that depth are of that kind.
    at_depth = [set(filter(None, names)) for names in zip_longest(*levels.values())]
    lenses = [len(names) > 1 and set(map(magnification_name, names)) <= _USUAL_LENSES for names in at_depth]
    places = {}
    for folder, own in levels.items():
        scales = {
            depth: name
            for depth, level in enumerate(own)
            if ((depth and lenses[depth]) or level.endswith(("x", "X", "×"))) and (name := magnification_name(level))
        }
        rest = [level for depth, level in enumerate(own) if depth not in scales]
        official = PARTS[folded(rest.pop(0))] if already_split and rest else ""
        diagnosis, patient, below, *_ = [*rest, "", "", ""]
        places[folder] = _Place(official, diagnosis, patient, next(iter(scales.values()), ""), below)
    return places


def _deeper_levels(places: Sequence[_Place]) -> list[str]:
    """class/patient/slide is safe to read. class/batch/patient is not, if one patient is in two batches."""
    pairs = sorted({(place.below, place.patient) for place in places if place.below})
    if not pairs:
        return []
    inner, outer = (set(names) for names in zip(*pairs, strict=True))
    for (below, one), (again, other) in pairwise(pairs):
        if below == again and len(inner) > len(outer):
            raise DataError(
                f"there is a folder '{below}' in both '{one}' and '{other}', so which level is the patient? "
                f"{_LAYOUTS} Or take the patients from the file names, with --patient-pattern."
            )
    return [f"The patient is the folder below the class, such as '{pairs[0][1]}', and not the '{pairs[0][0]}' in it."]


def _refuse_classes_one_level_down(places: Sequence[_Place]) -> None:
    """patient/class/image, class/train/image or a wrapping folder would otherwise pass for class/patient/image."""
    seconds = {folded(place.patient) for place in places}
    telling = seconds & (PLAINLY_POSITIVE | PARTS.keys())
    if telling or ("" not in seconds and max(2, len(seconds)) < len({place.diagnosis for place in places})):
        example = min(
            f"{place.diagnosis}/{place.patient}" for place in places if folded(place.patient) in (telling or seconds)
        )
        raise DataError(
            f"'{example}' would be read as class/patient, which it does not seem to be. "
            f"Pass the folder that holds the class folders. {_LAYOUTS}"
        )
