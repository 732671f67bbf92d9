"""Which slides to map, and at what scale. Neither scale is ever guessed."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from histofuse.cohort.options import common_scale, is_one_scale
from histofuse.errors import DataError, OptionError, SlideError, listing
from histofuse.images.discovery import has_slide_name, is_image_file, might_be_slide, walk_files
from histofuse.images.slide import check_mpp, open_slide
from histofuse.images.tiling import require_scale
from histofuse.model.card import Card
from histofuse.progress import log
from histofuse.storage import user_path

_PARTS = {".mrxs": os.sep, ".vms": "", ".vmu": ""}


def model_scale(card: Card, given: float | None) -> float:
    if given is not None:
        check_mpp(given, "the model")
        return given
    if not card.mpp:
        raise OptionError(
            "the model does not know the scale of its training images. Give their microns a pixel with --model-mpp."
        )
    if (mpp := common_scale(card.mpp)) is None:
        scales = ", ".join(f"{scale:g}" for scale in card.mpp[:8])
        raise OptionError(
            f"the model was trained at several scales: {scales} microns a pixel. "
            "Choose one with --model-mpp, or train on one magnification."
        )
    return mpp


def find_slides(
    paths: Sequence[str | Path],
    mpp: float | None,
    skip_unreadable: bool,
    scales: Mapping[Path, float] | None = None,
    how: str = "with --mpp",
) -> tuple[list[Path], list[dict[str, str]]]:
    """The slides that open and have a scale, and the others. All are tried before the long work starts.

    `scales` has those of single slides, and `mpp` is for the rest. `how` says how to give a missing one.
    """
    scales = scales or {}
    found: dict[object, Path] = {}
    for given in (user_path(path) for path in paths):
        for path in _slides_in(given) if given.is_dir() else [given]:
            found.setdefault(path.resolve(), path)
    if not found:
        raise DataError("there are no whole slides there. For ordinary images, use `histofuse predict`.")
    slides: dict[object, Path] = {}
    unreadable, stated = [], {}
    for resolved, path in found.items():
        try:
            slide = open_slide(path, scales.get(path, mpp))
            require_scale(slide, how)
        except SlideError as error:
            unreadable.append({"path": str(path), "reason": str(error).removeprefix(f"{path} ")})
        else:  # every file of a DICOM series opens the same slide
            slide.log_notes()
            stated[path] = slide.stated_mpp
            slides.setdefault((path.parent, slide.quickhash) if slide.vendor == "dicom" else resolved, path)
    if len(found) == len(unreadable) == 1:
        raise SlideError(" ".join(unreadable[0].values()))
    if unreadable and not (skip_unreadable and slides):
        lines = listing([" ".join(own.values()) for own in unreadable], 30)
        raise SlideError(
            f"{len(unreadable)} of {len(found)} slides cannot be used\n{lines}\nFix them or pass --skip-unreadable."
        )
    if mpp:
        _check_against(mpp, {path: own for path, own in stated.items() if path not in scales})
    return list(slides.values()), unreadable


def _slides_in(folder: Path) -> list[Path]:
    """The slides under a folder. A warning names the other files, except those that are parts of a slide."""
    files = [Path(file) for file in walk_files(folder)]
    # A MIRAX slide keeps its parts in a folder of its name, and a Hamamatsu one in files that start with it.
    starts = tuple(
        str(file.with_suffix("")) + _PARTS[file.suffix.lower()] for file in files if file.suffix.lower() in _PARTS
    )
    files = [file for file in files if has_slide_name(file.name) or not str(file).startswith(starts)]
    slides = dict.fromkeys(file for file in files if is_image_file(str(file)) and might_be_slide(file))
    if others := [str(file) for file in files if file not in slides]:
        others.sort(key=lambda file: not is_image_file(file))
        log.warning(
            "These are not whole slides, and are passed over. For ordinary images, use `histofuse predict`.\n%s",
            listing(others),
        )
    return list(slides)


def _check_against(mpp: float, stated: Mapping[Path, float | None]) -> None:
    """--mpp that was meant for the slides without a scale must not change the others'."""
    others = [f"{path} states {own:g}" for path, own in stated.items() if own and not is_one_scale([own, mpp])]
    if others and None in stated.values():
        raise OptionError(
            f"some slides state no scale, but --mpp {mpp:g} would also replace the scale of\n{listing(others)}\n"
            "Give a table of the slides with a column mpp, or map the two kinds in separate runs."
        )
    if others:
        log.warning("--mpp %g replaces the slides' own scale:\n%s", mpp, listing(others))
