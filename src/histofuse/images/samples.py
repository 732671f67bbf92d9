"""Decoded samples of any depth, with or without alpha, become upright 8-bit sRGB."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from histofuse.arrays import Image
from histofuse.errors import UnreadableImageError

SENSOR_DEPTHS = (8, 10, 12, 14, 16, 24, 32, 64)
LEAST_BITS_OF_A_PICTURE = 6  # values under 32 are a mask or a count, and would be black on the scale of 255
VALUES_TO_A_HOT_ONE = 100_000
OVERSHOOT = 0.25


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
    if samples.dtype.kind == "f" and np.isfinite(samples).all() and samples.min() >= -OVERSHOOT * samples.max():
        # Filters overshoot black and white a little, and such an image is still on its scale.
        samples = np.maximum(samples, 0, dtype=np.float32) * (255 if samples.max() < 2 else 1)
        if samples.max() < 2 * 255:
            return np.rint(np.minimum(samples, 255)).astype(np.uint8)
    if samples.dtype.kind not in "uif" or (
        samples.dtype.kind != "u" and not 0 <= samples.min() <= samples.max() < 2**32
    ):
        raise UnreadableImageError("the pixel values are negative, undefined or not light: export it as an RGB image")
    if samples.dtype.kind == "f":
        samples = np.rint(samples).astype(np.uint32)
    has_alpha = samples.shape[2] in (2, 4)
    colour = samples[..., :-1] if has_alpha else samples
    depth = bits or _depth_in_use(colour)
    scaled = _scaled(samples, depth)
    if has_alpha and not bits:
        # Opaque is the largest value of the data type, or of the colours' own depth.
        alpha = samples[..., -1]
        scaled[..., -1] = _scaled(alpha, max(depth, 8, _depth_of(int(alpha.max()).bit_length(), alpha)))
    return scaled


def _depth_of(bits: int, samples: NDArray[Any]) -> int:
    """The least usual depth that holds so many bits. A signed type has one less."""
    return min(next(depth for depth in SENSOR_DEPTHS if depth >= bits), int(np.iinfo(samples.dtype).max).bit_length())


def _depth_in_use(samples: NDArray[Any]) -> int:
    """Cameras put 10 to 14 bits in a 16-bit file and do not say so. A bright field comes near its white.

    A few hot pixels do not count, or one of them would turn the rest black.
    """
    hot = min(samples.size // 200, max(3, samples.size // VALUES_TO_A_HOT_ONE))
    needed = max(int(np.partition(samples, -1 - hot, axis=None)[-1 - hot]).bit_length(), 1)
    if needed <= 8:
        return needed if needed < LEAST_BITS_OF_A_PICTURE else 8
    if needed <= 14 and any(not (samples % factor).any() for factor in (257, 256)):
        return 16  # a dark 8-bit picture, widened
    return _depth_of(needed, samples)


def _scaled(samples: NDArray[Any], depth: int) -> Image:
    samples = np.minimum(samples, min(2**depth - 1, np.iinfo(samples.dtype).max))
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
