"""What a descriptor accepts: the array, the choice of channels and the convention."""

from collections.abc import Collection

import numpy as np

from histofuse.arrays import Channel, Image
from histofuse.errors import OptionError, suggestion

COLOURS = ("red", "green", "blue")
CHANNELS = ("rgb", "grey", *COLOURS)
CONVENTIONS = ("standard", "paper")
MOST_PIXELS = 2**30  # the kernels count in 32 bits


def check_choice(kind: str, given: str, known: Collection[str]) -> None:
    if not isinstance(given, str) or given not in known:
        raise OptionError(f"unknown {kind} {given!r}. {suggestion(str(given), known)}")


def is_paper(convention: str) -> bool:
    check_choice("convention", convention, CONVENTIONS)
    return convention == "paper"


def check_image(image: Image) -> None:
    if not isinstance(image, np.ndarray):
        raise OptionError(f"an image must be a NumPy array, not {type(image).__name__}. Read or convert it first.")
    if image.dtype != np.uint8:
        raise OptionError(f"an image must be 8-bit, not {image.dtype}. Scale it to 0–255 and convert it to uint8.")
    if image.ndim < 2 or image.shape[2:] not in ((), (3,)):
        raise OptionError(
            f"an image must have the shape (rows, columns, 3) or (rows, columns), not {image.shape}. "
            "Pass one image, with its RGB channels last and no alpha."
        )
    rows, columns = image.shape[:2]
    if not 0 < rows * columns <= MOST_PIXELS:
        raise OptionError(
            f"an image must have from 1 to {MOST_PIXELS:,} pixels, not {rows:,} × {columns:,}. Crop it to that range."
        )


def as_rgb(image: Image) -> Image:
    """The image itself, or a 2-D one as three equal channels."""
    check_image(image)
    return image if image.ndim == 3 else np.broadcast_to(image[..., None], (*image.shape, 3))


def as_grey(image: Image) -> Channel:
    """The luma of ITU-R BT.601, rounded, or a 2-D image itself."""
    check_image(image)
    if image.ndim == 2:
        return image
    import cv2

    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def chosen_channels(image: Image, channels: str) -> Image:
    if channels == "rgb":
        return as_rgb(image)
    if channels == "grey":
        return as_grey(image)
    return as_rgb(image)[..., COLOURS.index(channels)]
