"""The local binary pattern kernel that lbp, clbp and lbp203 share (Ojala et al. 2002; Guo et al. 2010).

It works on a row at a time, one neighbour after another, so that its loops are vectorised. Neighbours are interpolated
with the same double-precision steps as in scikit-image, because rounding decides the sign where a neighbour ties with
the centre: that makes the counts equal, not merely close.
"""

import math
from enum import IntEnum

import numpy as np

from histofuse.arrays import Channel, Image
from histofuse.descriptors.kernels import Array, Planes, frozen, kernel, planes_of, subroutine

_TIE = 1e-9  # a magnitude that is within rounding of its threshold reaches it
_RING = 8  # rows held as floats: enough for a radius of 3
# What one sweep of the neighbours works out. Numba would compile the sweep again for each plain integer.
_SIGNS, _TOTALS, _BOTH = np.arange(3)


class Threshold(IntEnum):
    """What the magnitude of a difference is compared with."""

    NONE = 0
    IMAGE_MEAN = 1
    LOCAL_MEAN = 2


def circle(points: int, radius: int) -> Array:
    """(row, column) offsets, anticlockwise from the right. The first is the lowest bit of a pattern."""
    angles = 2 * np.pi * np.arange(points) / points
    return frozen(np.round(radius * np.column_stack([-np.sin(angles), np.cos(angles)]), 5))


CIRCLE = circle(8, 1)
SQUARE = frozen(np.round(CIRCLE))


def uniform_names(points: int) -> list[str]:
    return [*(f"ones_{ones}" for ones in range(points + 1)), "nonuniform"]


def pattern_shares(
    image: Image, neighbours: Array, *, border: bool, uniform: bool = False, threshold: Threshold = Threshold.NONE
) -> Array:
    """Histograms that sum to 1, as (channels, kinds, bins): of signs and, given a `threshold`, of magnitudes.

    There is a bin for each pattern or, if `uniform`, for each of `uniform_names`. With `border`, every pixel counts
    and the outside is black. Without, only those whose neighbours are inside do, and an image too thin to have any
    is widened by repeating its edges.
    """
    planes, points, radius = planes_of(image), len(neighbours), int(neighbours[0, 1])
    if not border and min(planes.shape[1:]) <= 2 * radius:
        widths = [(radius, radius) if side <= 2 * radius else (0, 0) for side in planes.shape[1:]]
        planes = frozen(np.pad(planes, [(0, 0), *widths], mode="edge"))
    width = planes.shape[2] + 2 * radius + 1
    shares = np.zeros((len(planes), 2 if threshold else 1, points + 2 if uniform else 2**points))
    floats, codes = np.zeros((_RING + points + 2, width)), np.empty((2, width), np.int64)
    counts = np.zeros((len(planes), 2, 256), np.uint32)
    _share_patterns(planes, neighbours, 0 if border else radius, uniform, int(threshold), floats, codes, counts, shares)
    return shares


@kernel
def _share_patterns(
    planes: Planes,
    neighbours: Array,
    margin: int,
    uniform: bool,
    threshold: int,
    floats: Array,
    codes: Array,
    counts: Array,
    out: Array,
) -> None:
    points, radius = len(neighbours), int(neighbours[0, 1])
    rows, columns = planes.shape[1] - 2 * margin, planes.shape[2] - 2 * margin
    ring, fractions, totals, limits = floats[:_RING], floats[_RING:-2], floats[-2], floats[-1]
    for point in range(points):
        for column in range(columns):
            position = margin + column + neighbours[point, 1]
            fractions[point, column] = position - math.floor(position)
    start, work = margin + radius, _SIGNS if threshold == Threshold.NONE else _BOTH

    for channel in range(len(planes)):
        if threshold == Threshold.IMAGE_MEAN:
            for row in range(margin - 2 * radius, margin + rows):
                _hold_row(planes[channel], row + radius, radius, ring)
                if row >= margin:
                    _sweep(ring, row, start, columns, neighbours, fractions, _TOTALS, totals, limits, codes)
            total = 0.0
            for column in range(columns):
                total += totals[column]
            for column in range(columns):
                limits[column], totals[column] = total / (points * rows * columns) - _TIE, 0
        for row in range(margin - 2 * radius, margin + rows):
            _hold_row(planes[channel], row + radius, radius, ring)
            if row < margin:
                continue
            if threshold == Threshold.LOCAL_MEAN:
                _sweep(ring, row, start, columns, neighbours, fractions, _TOTALS, totals, limits, codes)
                for column in range(columns):
                    limits[column], totals[column] = totals[column] / points - _TIE, 0
            _sweep(ring, row, start, columns, neighbours, fractions, work, totals, limits, codes)
            for kind in range(out.shape[1]):
                _count_codes(codes[kind], columns, points, counts[channel, kind])
        for kind in range(out.shape[1]):
            for index in range(256 if points <= 8 else points + 2):
                label = _uniform_label(index, points) if uniform and points <= 8 else index
                out[channel, kind, label] += counts[channel, kind, index]
            for index in range(out.shape[2]):
                out[channel, kind, index] /= rows * columns


@subroutine
def _hold_row(plane: Channel, row: int, radius: int, ring: Array) -> None:
    held = ring[row % _RING, radius:]
    if 0 <= row < len(plane):
        for column in range(plane.shape[1]):
            held[column] = plane[np.uintp(row), column]
    else:
        for column in range(plane.shape[1]):
            held[column] = 0


@subroutine
def _sweep(
    ring: Array,
    row: int,
    start: int,
    columns: int,
    neighbours: Array,
    fractions: Array,
    work: int,
    totals: Array,
    limits: Array,
    codes: Array,
) -> None:
    """Compare one row with each neighbour: add the magnitudes to `totals`, or set the bits of `codes`."""
    centres, signs, magnitudes = ring[row % _RING, start:], codes[0], codes[1]
    for column in range(columns):
        signs[column] = magnitudes[column] = 0
    for point in range(len(neighbours)):
        position, left, bit = row + neighbours[point, 0], start + math.floor(neighbours[point, 1]), 1 << point
        top = math.floor(position)
        down, rights = position - top, fractions[point]
        upper, lower = ring[top % _RING, left:], ring[(top + 1) % _RING, left:]
        between = down != 0 or rights[0] != 0
        for column in range(columns):
            level = upper[column]
            if between:
                right, following = rights[column], np.uintp(column + 1)
                above = (1 - right) * level + right * upper[following]
                below = (1 - right) * lower[column] + right * lower[following]
                level = (1 - down) * above + down * below
            difference = level - centres[column]
            if work == _TOTALS:
                totals[column] += abs(difference)
            else:
                signs[column] |= bit if difference >= 0 else 0
                if work == _BOTH:
                    magnitudes[column] |= bit if abs(difference) >= limits[column] else 0


@subroutine
def _count_codes(codes: Array, columns: int, points: int, counts: Array) -> None:
    if points > 8:  # too many patterns to count each one
        for column in range(columns):
            codes[column] = _uniform_label(codes[column], points)
    for column in range(columns):
        counts[np.uintp(codes[column])] += 1


@subroutine
def _uniform_label(code: int, points: int) -> int:
    """The number of ones if they form a single arc, and otherwise `points + 1`."""
    changes = code ^ ((code >> 1) | ((code & 1) << (points - 1)))
    changes &= changes - 1
    ones = code - ((code >> 1) & 0x55555555)
    ones = (ones & 0x33333333) + ((ones >> 2) & 0x33333333)
    ones = (ones + (ones >> 4)) & 0x0F0F0F0F
    return points + 1 if changes & (changes - 1) else (ones + (ones >> 8) + (ones >> 16) + (ones >> 24)) & 63
