"""Decoded samples of any depth, with or without alpha, become upright 8-bit sRGB."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from histofuse.arrays import Image
from histofuse.errors import UnreadableImageError

SENSOR_DEPTHS = (8, 10, 12, 14, 16, 24, 32, 64)


def as_displayed(
    samples: NDArray[Any],
    *,
    bits: int | None = None,
    inverted: bool = False,
    premultiplied: bool = False,
    profile: bytes | None = None,
    orientation: int = 1,
) -> Image:
    """`samples` is (rows, columns), or has 1 to 4 channels: grey or RGB, then perhaps alpha.

    `bits` is the depth that the file states, if that is less than the data type holds.
    """
    samples = np.atleast_3d(samples)
    channels = samples.shape[2]
    if channels > 4:
        raise UnreadableImageError(too_many_channels(channels))
    if samples.dtype != np.uint8 or bits:
        samples = _eight_bit(samples, bits)
    colour = samples[..., : 3 if channels >= 3 else 1]
    if inverted:
        colour = 255 - colour
    alpha = samples[..., -1:] if channels in (2, 4) and samples[..., -1].min() < 255 else None
    if alpha is not None and premultiplied:
        colour = (np.minimum(colour, alpha).astype(np.uint16) * 255 // np.maximum(alpha, 1)).astype(np.uint8)
    if profile:
        from histofuse.images.profiles import to_srgb

        colour = to_srgb(colour, profile)
    if alpha is not None:
        colour = 255 - (((255 - colour).astype(np.uint16) * alpha + 127) // 255).astype(np.uint8)
    upright = _upright(colour, orientation)
    return np.ascontiguousarray(upright) if upright.shape[2] == 3 else np.repeat(upright, 3, axis=2)


def too_many_channels(count: int) -> str:
    return f"the image has {count} channels that are not marked as RGB: export it as an RGB image"


def _eight_bit(samples: NDArray[Any], bits: int | None) -> Image:
    if samples.dtype == np.bool_:
        return samples.astype(np.uint8) * np.uint8(255)
    if samples.dtype.kind not in "uif" or (
        samples.dtype.kind != "u" and not 0 <= samples.min() <= samples.max() < 2**32
    ):
        raise UnreadableImageError("the pixel values are negative, undefined or not light: export it as an RGB image")
    if samples.dtype.kind == "f":
        # Filters overshoot white a little, and such an image is still on the scale of 0 to 1.
        if samples.max() < 2:
            return np.rint(np.minimum(samples, 1).astype(np.float32) * 255).astype(np.uint8)
        samples = np.rint(samples).astype(np.uint32)
    has_alpha = samples.shape[2] in (2, 4)
    colour = samples[..., :-1] if has_alpha else samples
    depth = bits or _depth_in_use(colour)
    scaled = _scaled(samples, depth)
    if has_alpha and not bits:
        # Opaque is the largest value of the data type, or of the colours' own depth.
        alpha = samples[..., -1]
        scaled[..., -1] = _scaled(alpha, max(depth, 8, _sensor_depth(int(alpha.max()).bit_length())))
    return scaled


def _sensor_depth(bits: int) -> int:
    return next(depth for depth in SENSOR_DEPTHS if depth >= bits)


def _depth_in_use(samples: NDArray[Any]) -> int:
    """Cameras put 10 to 14 bits in a 16-bit file and do not say so. A bright field comes near its white."""
    needed = max(int(samples.max()).bit_length(), 1)
    if needed <= 8:
        return needed
    if needed <= 14 and any(not (samples % factor).any() for factor in (257, 256)):
        return 16  # a dark 8-bit picture, widened
    return _sensor_depth(needed)


def _scaled(samples: NDArray[Any], depth: int) -> Image:
    if depth >= 8:
        return (samples >> (depth - 8)).astype(np.uint8)
    return (samples.astype(np.uint16) * 255 // (2**depth - 1)).astype(np.uint8)


def _upright(image: Image, orientation: int) -> Image:
    """Undo an orientation, numbered as in TIFF and EXIF."""
    if orientation in (5, 6, 7, 8):
        image = image.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        image = image[:, ::-1]
    if orientation in (3, 4, 7, 8):
        image = image[::-1]
    return image
