"""Decoded samples of any depth, with or without alpha, become upright 8-bit sRGB."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from histofuse.arrays import Image
from histofuse.errors import UnreadableImageError
from histofuse.images.depth import Depth, alpha_bits, depth_of, eight_bit


class Decoded(NamedTuple):
    """An image, and a short text that says why it may have been misread. That is empty if there is no doubt."""

    image: Image
    doubt: str = ""


def as_displayed(
    samples: NDArray[Any],
    *,
    bits: int | None = None,
    depth: Depth | None = None,
    inverted: bool = False,
    premultiplied: bool = False,
    profile: bytes | None = None,
    orientation: int = 1,
) -> Decoded:
    """`samples` is (rows, columns), or has 1 to 4 channels: grey or RGB, then perhaps alpha.

    `bits` is the depth that the file states. `depth` is given for a part of an image whose depth is settled.
    """
    samples = np.atleast_3d(samples)
    channels = samples.shape[2]
    if channels > 4:
        raise UnreadableImageError(too_many_channels(channels))
    colour, alpha = colours_of(samples), samples[..., -1:] if channels in (2, 4) else None
    depth = depth or depth_of(colour, bits)
    if samples.dtype != np.uint8 or depth.bits != 8:
        colour = eight_bit(colour, depth.bits)
        alpha = None if alpha is None else eight_bit(alpha, alpha_bits(alpha, depth.bits))
    if inverted:
        colour = 255 - colour
    if alpha is not None and alpha.min() == 255:
        alpha = None
    if alpha is not None and premultiplied:
        colour = (np.minimum(colour, alpha).astype(np.uint16) * 255 // np.maximum(alpha, 1)).astype(np.uint8)
    if profile:
        from histofuse.images.profiles import to_srgb

        colour = to_srgb(colour, profile)
    if alpha is not None:
        colour = 255 - (((255 - colour).astype(np.uint16) * alpha + 127) // 255).astype(np.uint8)
    upright = _upright(colour, orientation)
    return Decoded(np.ascontiguousarray(upright) if upright.shape[2] == 3 else upright.repeat(3, axis=2), depth.doubt)


def too_many_channels(count: int) -> str:
    return f"the image has {count} channels that are not marked as RGB: export it as an RGB image"


def colours_of(samples: NDArray[Any]) -> NDArray[Any]:
    """The channels that are not alpha."""
    return samples[..., : 3 if samples.shape[2] >= 3 else 1]


def _upright(image: Image, orientation: int) -> Image:
    """Undo an orientation, numbered as in TIFF and EXIF."""
    if orientation in (5, 6, 7, 8):
        image = image.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        image = image[:, ::-1]
    if orientation in (3, 4, 7, 8):
        image = image[::-1]
    return image
