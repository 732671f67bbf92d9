"""Which slides to map, and at what scale. Neither scale is ever guessed."""

from collections.abc import Sequence
from pathlib import Path

from histofuse.errors import DataError, OptionError, SlideError, listing
from histofuse.images.discovery import find_images, is_slide
from histofuse.images.slide import check_mpp, open_slide
from histofuse.images.tiling import require_scale
from histofuse.model.model import Card

_SAME_SCALE = 1.1  # scanners' 20× lenses differ by about this much


def model_scale(card: Card, given: float | None) -> float:
    if given is not None:
        check_mpp(given, "the model")
        return given
    if not card.mpp:
        raise OptionError(
            "the model does not know the scale of its training images. Give their microns a pixel with --model-mpp."
        )
    if max(card.mpp) > _SAME_SCALE * min(card.mpp):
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
    for given in (Path(path).expanduser() for path in paths):
        for path in [file for file in find_images([given]) if is_slide(file)] if given.is_dir() else [given]:
            found.setdefault(path.resolve(), path)
    if not found:
        raise DataError("there are no whole slides there. For ordinary images, use `histofuse predict`.")
    slides: dict[object, Path] = {}
    unreadable = []
    for resolved, path in found.items():
        try:
            slide = open_slide(path, mpp)
            require_scale(slide)
        except SlideError as error:
            unreadable.append({"path": str(path), "reason": str(error).removeprefix(f"{path} ")})
        else:  # every file of a DICOM series opens the same slide
            slides.setdefault((path.parent, slide.quickhash) if path.suffix.lower() == ".dcm" else resolved, path)
    if len(found) == len(unreadable) == 1:
        raise SlideError(" ".join(unreadable[0].values()))
    if unreadable and not (skip_unreadable and slides):
        lines = listing([" ".join(own.values()) for own in unreadable], 30)
        raise SlideError(
            f"{len(unreadable)} of {len(found)} slides cannot be mapped\n{lines}\nFix them or pass --skip-unreadable."
        )
    return list(slides.values()), unreadable
