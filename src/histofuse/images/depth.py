"""Which stored value is white, in samples of more than 8 bits, and whether that is a guess."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from histofuse.arrays import Image
from histofuse.errors import UnreadableImageError

CAMERA_DEPTHS = (8, 10, 12, 14, 15, 16, 24, 32, 64)
FULL_DEPTHS = (16, 24, 32, 64)
UNIT = 0  # in place of a number of bits: floating point, with white at 1
LEAST_BITS_OF_A_PICTURE = 6  # values under 32 are a mask or a count, and would be black on the scale of 255
BITS_TO_BLACK = 4  # a picture that leaves this many top bits unused would be black
NEAR_WHITE = 0.8
VALUES_TO_A_HOT_ONE = 100_000
OVERSHOOT = 0.25
NOT_LIGHT = "the pixel values are negative, undefined or not light: export it as an RGB image"


class Depth(NamedTuple):
    """`doubt` names the other reading if `bits` is a guess between two, and is otherwise empty."""

    bits: int
    doubt: str = ""


def depth_of(samples: NDArray[Any], stated: int | None = None, *, has_glass: bool = False) -> Depth:
    """The depth of colour samples, from the bits that their file states and from the brightest of them.

    `has_glass` says that the brightest are surely white, as on a whole slide.
    """
    kind = samples.dtype.kind
    if kind == "b" or (samples.dtype == np.uint8 and not stated):
        return Depth(1 if kind == "b" else 8)
    if kind not in "uif" or (kind != "u" and not _is_light(samples)):
        raise UnreadableImageError(NOT_LIGHT)
    if kind == "f" and (stated or 8) <= 8 and samples.max() < 2 * 255:
        return _depth_of_fractions(float(samples.max()))
    room = 32 if kind == "f" else int(np.iinfo(samples.dtype).max).bit_length()
    top = _brightest(samples)
    if stated and stated < room and top <= 2**stated:
        return Depth(stated)
    guess = _guessed(samples, top, room, has_glass)
    if not stated or has_glass or guess.bits >= room:
        return Depth(room) if stated and guess.bits >= room else guess
    # The file states its type's whole depth, as Bio-Formats does whenever it knows no better.
    if top < NEAR_WHITE * 2**guess.bits:
        return Depth(room)
    return _either(guess.bits, room) if guess.bits <= room - BITS_TO_BLACK else _either(room, guess.bits)


def eight_bit(samples: NDArray[Any], bits: int) -> Image:
    """Scale samples of so many bits to 8. What lies beyond black or white is clipped."""
    if samples.dtype.kind == "f":
        samples = np.nan_to_num(samples.astype(np.float32)) * (255 if bits == UNIT else 1)
        bits = bits or 8
        samples = np.rint(np.clip(samples, 0, 2.0**bits)).astype(np.uint32 if bits < 32 else np.uint64)
    elif samples.dtype.kind == "b":
        samples = samples.astype(np.uint8)
    samples = np.clip(samples, 0, min(2**bits - 1, np.iinfo(samples.dtype).max))
    if bits >= 8:
        return (samples >> (bits - 8)).astype(np.uint8)
    return (samples.astype(np.uint16) * 255 // (2**bits - 1)).astype(np.uint8)


def alpha_bits(alpha: NDArray[Any], colour_bits: int) -> int:
    """Opaque is the largest value of the data type, or of the colours' own depth."""
    if colour_bits == UNIT or alpha.dtype.itemsize == 1 or alpha.max() == 2**colour_bits:
        return colour_bits
    return max(colour_bits, _least_of(CAMERA_DEPTHS, int(alpha.max()).bit_length()))


def _is_light(samples: NDArray[Any]) -> bool:
    """Filters overshoot black and white a little, and such an image is still on its scale."""
    least = -OVERSHOOT * samples.max() if samples.dtype.kind == "f" else 0
    return bool(least <= samples.min() <= samples.max() < 2**32)


def _depth_of_fractions(top: float) -> Depth:
    is_clear = top <= 1 + OVERSHOOT or 2 ** (LEAST_BITS_OF_A_PICTURE - 1) <= top <= 255 * (1 + OVERSHOOT)
    doubt = f"its depth is a guess: the values reach {top:g}, and white was taken to be {1 if top < 2 else 255}"
    return Depth(UNIT if top < 2 else 8, "" if is_clear else doubt)


def _brightest(samples: NDArray[Any]) -> int:
    """A few hot pixels do not count, or one of them would turn the rest black."""
    hot = min(samples.size // 200, max(3, samples.size // VALUES_TO_A_HOT_ONE))
    return round(np.partition(samples, -1 - hot, axis=None)[-1 - hot].item())


def _guessed(samples: NDArray[Any], top: int, room: int, has_glass: bool) -> Depth:
    """Cameras put 10 to 15 bits in a 16-bit file and do not say so. A bright field comes near its white."""
    needed = max(1, (top - 1 if top == 2**15 else top).bit_length())  # Photoshop's white is 32,768
    if needed <= 8:
        return _either(needed, 8) if needed < LEAST_BITS_OF_A_PICTURE and top else Depth(8)
    least, full = (min(room, _least_of(depths, needed)) for depths in (CAMERA_DEPTHS, FULL_DEPTHS))
    if needed == full:
        return Depth(full)
    if full == 16 and any(not (samples % factor).any() for factor in (257, 256)):
        return Depth(16)  # a dark 8-bit picture, widened
    is_bright = top >= NEAR_WHITE * 2**least
    if needed <= full - BITS_TO_BLACK and least < full:
        return Depth(least) if is_bright or has_glass else _either(least, full)
    return _either(least, full) if is_bright or has_glass else _either(full, least)


def _least_of(depths: tuple[int, ...], bits: int) -> int:
    return next(depth for depth in depths if depth >= bits)


def _either(bits: int, other: int) -> Depth:
    rival = f"may have {other}" if other != bits else "may have fewer"
    return Depth(bits, f"its depth is a guess: it was read as {bits} bits, and {rival}")
