"""The fuzzy colour histogram (Han and Ma 2002)."""

from functools import cache
from itertools import product

import numpy as np

from histofuse.arrays import Image, Matrix, Vector
from histofuse.descriptors.inputs import as_rgb
from histofuse.descriptors.kernels import Array, frozen, kernel

_CENTRES = 16
_BINS = 16**3
_SRGB_TO_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_D65_WHITE = np.array([0.95047, 1.0, 1.08883])
_SETTLED = 1e-7  # in Lab units
_BATCH = 1024  # pixels
_LANES = 4  # neighbours often share a bin, and with a counter each they do not wait for one another
NAMES = tuple(f"colour_{number:02}" for number in range(_CENTRES))


def fch(image: Image) -> Vector:
    """The mean membership of an 8-bit RGB image's pixels in 16 fixed colours, darkest first. Sums to 1."""
    pixels, shares = frozen(as_rgb(image)).reshape(-1), np.zeros(_CENTRES)
    _mean_membership(
        pixels, bin_memberships(), np.empty(_BATCH, np.uint16), np.zeros(_BINS * _LANES, np.uint32), shares
    )
    return shares


@cache
def bin_memberships() -> Matrix:
    """(4096, 16): how much each bin of a 16³ RGB grid belongs to each fuzzy c-means centre, with exponent 2."""
    colours = _lab(np.indices((16, 16, 16)).reshape(3, -1).T * 16 + 7.5)
    # A fixed start, at the corners of two nested cubes, gives the same centres on every machine.
    centres = _lab(np.array([*product((32, 224), repeat=3), *product((96, 160), repeat=3)]))
    # With these two extra rows, one product gives squared distances and another gives weighted sums and weights.
    extended = np.vstack([colours.T, np.ones(_BINS), (colours**2).sum(axis=1)])
    moved = np.inf
    while moved > _SETTLED:
        nearness = 1 / (np.column_stack([-2 * centres, (centres**2).sum(axis=1), np.ones(_CENTRES)]) @ extended)
        memberships = nearness / nearness.sum(axis=0)
        sums = memberships**2 @ extended.T
        previous, centres = centres, sums[:, :3] / sums[:, 3:4]
        moved = np.abs(centres - previous).max()
    return frozen(memberships[np.argsort(centres[:, 0])].T)


def _lab(rgb: Matrix) -> Matrix:
    """CIELAB in double precision: OpenCV's conversion interpolates a table, which would tie the centres to it."""
    coded = rgb / 255
    linear = np.where(coded > 0.04045, ((coded + 0.055) / 1.055) ** 2.4, coded / 12.92)
    relative = linear @ _SRGB_TO_XYZ.T / _D65_WHITE
    x, y, z = np.where(relative > (6 / 29) ** 3, np.cbrt(relative), relative * 841 / 108 + 4 / 29).T
    return np.column_stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])


@kernel
def _mean_membership(interleaved: Array, memberships: Matrix, keys: Array, counts: Array, out: Vector) -> None:
    for start in range(0, len(interleaved), 3 * _BATCH):
        batch = interleaved[start : start + 3 * _BATCH]
        for pixel in range(len(batch) // 3):
            red, green, blue = (
                batch[np.uintp(3 * pixel)],
                batch[np.uintp(3 * pixel + 1)],
                batch[np.uintp(3 * pixel + 2)],
            )
            keys[pixel] = ((red >> 4 << 8) | (green & 240) | (blue >> 4)) * _LANES + (pixel & (_LANES - 1))
        for pixel in range(len(batch) // 3):
            counts[keys[pixel]] += 1
    for colour in range(_BINS):
        count = 0
        for lane in range(_LANES):
            count += counts[np.uintp(colour * _LANES + lane)]
        if count:
            share = count / (len(interleaved) // 3)
            for centre in range(_CENTRES):
                out[centre] += share * memberships[colour, centre]
