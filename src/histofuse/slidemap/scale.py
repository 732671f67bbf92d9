"""Which slides to map, and at what scale. Neither scale is ever guessed."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from histofuse.cohort.options import is_one_scale
from histofuse.errors import DataError, OptionError, SlideError, listing
from histofuse.images.discovery import find_images, might_be_slide
from histofuse.images.slide import check_mpp, open_slide
from histofuse.images.tiling import require_scale
from histofuse.model.model import Card
from histofuse.progress import log
from histofuse.storage import user_path


def model_scale(card: Card, given: float | None) -> float:
    if given is not None:
        check_mpp(given, "the model")
        return given
    if not card.mpp:
        raise OptionError(
            "the model does not know the scale of its training images. Give their microns a pixel with --model-mpp."
        )
    if not is_one_scale(card.mpp):
        scales = ", ".join(f"{scale:g}" for scale in card.mpp[:8])
        raise OptionError(
            f"the model was trained at several scales: {scales} microns a pixel. "
            "Choose one with --model-mpp, or train on one magnification."
        )
    return (min(card.mpp) + max(card.mpp)) / 2


def find_slides(
    paths: Sequence[str | Path], mpp: float | None, skip_unreadable: bool
) -> tuple[list[Path], list[dict[str, str]]]:
    """The slides that open and have a scale, and the others. All are tried before the long work starts."""
    found: dict[object, Path] = {}
    for given in (user_path(path) for path in paths):
        for path in [file for file in find_images([given]) if might_be_slide(file)] if given.is_dir() else [given]:
            found.setdefault(path.resolve(), path)
    if not found:
        raise DataError("there are no whole slides there. For ordinary images, use `histofuse predict`.")
    slides: dict[object, Path] = {}
    unreadable, stated = [], {}
    for resolved, path in found.items():
        try:
            slide = open_slide(path, mpp)
            require_scale(slide)
        except SlideError as error:
            unreadable.append({"path": str(path), "reason": str(error).removeprefix(f"{path} ")})
        else:  # every file of a DICOM series opens the same slide
            stated[path] = slide.stated_mpp
            slides.setdefault((path.parent, slide.quickhash) if slide.vendor == "dicom" else resolved, path)
    if len(found) == len(unreadable) == 1:
        raise SlideError(" ".join(unreadable[0].values()))
    if unreadable and not (skip_unreadable and slides):
        lines = listing([" ".join(own.values()) for own in unreadable], 30)
        raise SlideError(
            f"{len(unreadable)} of {len(found)} slides cannot be mapped\n{lines}\nFix them or pass --skip-unreadable."
        )
    if mpp:
        _check_against(mpp, stated)
    return list(slides.values()), unreadable


def _check_against(mpp: float, stated: Mapping[Path, float | None]) -> None:
    """--mpp that was meant for the slides without a scale must not change the others'."""
    others = [f"{path} states {own:g}" for path, own in stated.items() if own and not is_one_scale([own, mpp])]
    if others and None in stated.values():
        raise OptionError(
            f"some slides state no scale, but --mpp {mpp:g} would also replace the scale of\n{listing(others)}\n"
            "Map the two kinds in separate runs. They can have the same --out."
        )
    if others:
        log.warning("--mpp %g replaces the slides' own scale:\n%s", mpp, listing(others))
