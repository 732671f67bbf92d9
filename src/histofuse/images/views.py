"""Repeatable variations of an image, for augmentation and stress tests. Each keeps the image's shape."""

from collections.abc import Callable, Mapping
from random import Random

import cv2
import imagecodecs
import numpy as np

from histofuse.arrays import Image
from histofuse.errors import OptionError, suggestion
from histofuse.images.chance import seeded_by
from histofuse.images.ref import View
from histofuse.images.stains import restain

MOST_DEGREES = 25
MOST_SHIFT = 0.1  # of each side
BLUR_SIGMAS = (0.8, 1.6)  # pixels
JPEG_QUALITIES = (50, 75)


def moved(image: Image, chance: Random) -> Image:
    """Flipped, rotated and shifted, with the tissue mirrored into the corners."""
    rows, columns = image.shape[:2]
    right_angles = chance.choice((0, 1, 2, 3) if rows == columns else (0, 2))
    degrees = 90 * right_angles + chance.uniform(-MOST_DEGREES, MOST_DEGREES)
    motion = cv2.getRotationMatrix2D(((columns - 1) / 2, (rows - 1) / 2), degrees, 1)
    motion[:, 2] += [chance.uniform(-MOST_SHIFT, MOST_SHIFT) * side for side in (columns, rows)]
    if chance.random() < 0.5:
        motion[0] = np.array([0, 0, columns - 1]) - motion[0]
    # Bilinear sampling would blur, and a learner could tell the copies from the originals by their texture.
    return cv2.warpAffine(image, motion, (columns, rows), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def restained(image: Image, chance: Random) -> Image:
    """As if stained in another laboratory."""
    return restain(image, chance, amount=1.5, hue=0.08)


def blurred(image: Image, chance: Random) -> Image:
    """As if a little out of focus."""
    return cv2.GaussianBlur(image, (0, 0), chance.uniform(*BLUR_SIGMAS))


def recompressed(image: Image, chance: Random) -> Image:
    """As if stored by a scanner: JPEG with colour at half resolution."""
    quality = chance.randint(*JPEG_QUALITIES)
    return imagecodecs.jpeg8_decode(imagecodecs.jpeg8_encode(image, level=quality, subsampling="420"))


VIEWS: Mapping[str, Callable[[Image, Random], Image]] = {
    "moved": moved,
    "restained": restained,
    "blurred": blurred,
    "recompressed": recompressed,
}


def apply_view(image: Image, view: View | None) -> Image:
    """The same pixels, kind and draw always give the same result. No view gives the image itself."""
    if view is None:
        return image
    if view.kind not in VIEWS:
        raise OptionError(f"there is no view '{view.kind}'. {suggestion(view.kind, VIEWS)}")
    image = np.ascontiguousarray(image)
    return VIEWS[view.kind](image, seeded_by(image, f"{view.kind} {view.draw}"))
