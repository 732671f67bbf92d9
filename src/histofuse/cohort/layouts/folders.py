"""A user's own folders: class/image or class/patient/image, perhaps under train/ and test/."""

from collections.abc import Sequence
from typing import NamedTuple

from histofuse.cohort.labels import PLAINLY_POSITIVE
from histofuse.cohort.layouts.found import File, Found, passed_over
from histofuse.cohort.names import PARTS, counted, folded
from histofuse.cohort.options import DataOptions, magnification_name
from histofuse.errors import DataError, listing
from histofuse.images.discovery import has_slide_name
from histofuse.images.ref import ImageRef

_LAYOUTS = "Arrange the images as class/image or class/patient/image, or give a table of path, label and patient."


class _Place(NamedTuple):
    official: str
    diagnosis: str
    patient: str
    magnification: str


def read(files: Sequence[File], options: DataOptions) -> Found:
    if slides := [file.relative for file in files if has_slide_name(file.name)]:
        raise DataError(
            f"the folder holds whole slides\n{listing(slides)}\n"
            "List them in a table of path, label and patient, and pass the table with --mpp."
        )
    folders = [file.relative.rpartition("/")[0] for file in files]
    already_split = all(folded(folder.partition("/")[0]) in PARTS for folder in set(folders) if folder)
    places = {folder: _place(folder, already_split) for folder in set(folders)}
    placed = [(file, places[folder]) for file, folder in zip(files, folders, strict=True)]
    kept = [(file, place) for file, place in placed if place.diagnosis]
    if not kept:
        raise DataError(f"the images, such as {files[0].relative}, are in no class folder. {_LAYOUTS}")
    columns: dict[str, Sequence[str]] = {
        "path": [file.relative for file, _ in kept],
        **{column: [getattr(place, column) for _, place in kept] for column in _Place._fields},
    }
    _refuse_classes_one_level_down([place for place in places.values() if place.diagnosis])
    loose = [file.relative for file, place in kept if not place.patient]
    if 0 < len(loose) < len(kept) and options.patient_pattern is None:
        raise DataError(
            f"there is no patient folder for {counted(len(loose), 'image')}, though the others have one\n"
            f"{listing(loose)}\nMove them into class/patient/, or take every patient from --patient-pattern."
        )
    notes = passed_over([file.relative for file, place in placed if not place.diagnosis], "in no class folder")
    return Found("folders", [ImageRef(file.path) for file, _ in kept], columns, notes=notes)


def _place(folder: str, already_split: bool) -> _Place:
    levels = folder.split("/") if folder else []
    official = PARTS[folded(levels.pop(0))] if already_split and levels else ""
    # A folder such as 40X is never a class or a patient.
    scales = {level: name for level in levels if level.endswith(("x", "X")) and (name := magnification_name(level))}
    diagnosis, patient, *_ = [*(level.strip() for level in levels if level not in scales), "", ""]
    return _Place(official, diagnosis, patient, next(iter(scales.values()), ""))


def _refuse_classes_one_level_down(places: Sequence[_Place]) -> None:
    """patient/class/image, class/train/image or a wrapping folder would otherwise pass for class/patient/image."""
    seconds = {folded(place.patient) for place in places}
    telling = seconds & (PLAINLY_POSITIVE | PARTS.keys())
    if telling or (seconds == {"0", "1"} and len({place.diagnosis for place in places}) > 2):
        example = min(
            f"{place.diagnosis}/{place.patient}" for place in places if folded(place.patient) in (telling or seconds)
        )
        raise DataError(
            f"'{example}' would be read as class/patient, which it does not seem to be. "
            f"Pass the folder that holds the class folders. {_LAYOUTS}"
        )
