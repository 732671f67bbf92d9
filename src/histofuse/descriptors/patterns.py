"""The local binary pattern kernel that lbp, clbp and lbp203 share (Ojala et al. 2002; Guo et al. 2010).

It works on a row at a time, so that its loops are vectorised. Neighbours are interpolated with the same
double-precision steps as in scikit-image, because rounding decides the sign where a neighbour ties with the centre:
that makes the counts equal, not merely close.
"""

import math

import numpy as np

from histofuse.arrays import Channel, Image
from histofuse.descriptors.kernels import Array, Planes, frozen, kernel, planes_of, subroutine

# What the magnitude of a difference is compared with. Numba would compile a subroutine again for each plain integer.
NO_MAGNITUDES, IMAGE_MEAN, LOCAL_MEAN, _SUMMING = np.arange(4)
_TIE = 1e-9  # a magnitude that is within rounding of its threshold reaches it
_RING = 8  # rows held as floats: enough for a radius of 3


def circle(points: int, radius: int) -> Array:
    """(row, column) offsets, anticlockwise from the right. The first is the lowest bit of a pattern."""
    angles = 2 * np.pi * np.arange(points) / points
    return frozen(np.round(radius * np.column_stack([-np.sin(angles), np.cos(angles)]), 5))


CIRCLE = circle(8, 1)
SQUARE = frozen(np.round(CIRCLE))


def uniform_names(points: int) -> list[str]:
    return [*(f"ones_{ones}" for ones in range(points + 1)), "nonuniform"]


def pattern_shares(
    image: Image, neighbours: Array, *, border: bool, uniform: bool = False, threshold: np.intp = NO_MAGNITUDES
) -> Array:
    """Histograms that sum to 1, as (channels, kinds, bins): of signs and, given a `threshold`, of magnitudes.

    There is a bin for each pattern or, if `uniform`, for each of `uniform_names`. Neighbours other than `CIRCLE` and
    `SQUARE` give only uniform signs. With `border`, every pixel counts and the outside is black. Without, only those
    whose neighbours are inside do, and an image too thin to have any is widened by repeating its edges.
    """
    planes, points, radius = planes_of(image), len(neighbours), int(neighbours[0, 1])
    if not border and min(planes.shape[1:]) <= 2 * radius:
        widths = [(radius, radius) if side <= 2 * radius else (0, 0) for side in planes.shape[1:]]
        planes = frozen(np.pad(planes, [(0, 0), *widths], mode="edge"))
    width = planes.shape[2] + 2 * radius + 1
    shares = np.zeros((len(planes), 2 if threshold else 1, points + 2 if uniform else 2**points))
    floats, codes = np.empty((_RING + points + 1, width)), np.empty((2, width), np.int64)
    counts = np.empty((2, 256), np.uint32)
    _share_patterns(planes, neighbours, 0 if border else radius, uniform, threshold, floats, codes, counts, shares)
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
    ring, fractions, totals = floats[:_RING], floats[_RING:-1], floats[-1, :columns]
    signs, magnitudes = codes[0, :columns], codes[1, :columns]
    floats.fill(0)
    for point in range(points):
        right = neighbours[point, 1]
        for column in range(columns):
            fractions[point, column] = _fraction(margin + column, right)

    for channel in range(len(planes)):
        counts.fill(0)
        limit = 0.0
        # The image's mean magnitude takes a pass of its own, before the one that counts.
        for counting in range(0 if threshold == IMAGE_MEAN else 1, 2):
            work = threshold if counting else _SUMMING
            for row in range(margin - 2 * radius, margin + rows):
                _hold_row(planes[channel], row + radius, radius, ring)
                if row < margin:
                    continue
                if points == 8:
                    _compare_eight(ring, row, margin, neighbours, fractions, work, limit, totals, signs, magnitudes)
                else:
                    _compare_many(ring, row, margin + radius, neighbours, fractions, signs)
                for kind in range(out.shape[1] if counting else 0):
                    for column in range(columns):
                        counts[kind, np.uintp(codes[kind, column])] += 1
            for column in range(0 if counting else columns):
                limit += totals[column] / (points * rows * columns)
                totals[column] = 0

        for kind in range(out.shape[1]):
            for code in range(256 if points == 8 else points + 2):
                label = _uniform_label(code, points) if uniform and points == 8 else code
                out[channel, kind, label] += counts[kind, code]
            for label in range(out.shape[2]):
                out[channel, kind, label] /= rows * columns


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
def _fraction(index: int, offset: float) -> float:
    """How far `index + offset` lies beyond the pixel before it. A whole step forwards counts as 1, not 0."""
    return index + offset - (index + _before(offset))


@subroutine
def _before(offset: float) -> int:
    return math.ceil(offset) - 1 if offset > 0 else math.floor(offset)


@subroutine
def _blend(first: float, second: float, fraction: float) -> float:
    return (1 - fraction) * first + fraction * second


@subroutine
def _compare_eight(
    ring: Array,
    row: int,
    margin: int,
    neighbours: Array,
    fractions: Array,
    work: int,
    limit: float,
    totals: Array,
    signs: Array,
    magnitudes: Array,
) -> None:
    """One row's patterns at radius 1, where all the neighbours come from the same nine pixels."""
    above, here, below = ring[(row - 1) % _RING, margin:], ring[row % _RING, margin:], ring[(row + 1) % _RING, margin:]
    upwards, downwards = _fraction(row, neighbours[1, 0]), _fraction(row, neighbours[7, 0])

    def differences(left: int) -> tuple[float, ...]:
        middle, right = np.uintp(left + 1), np.uintp(left + 2)
        rightwards, leftwards, centre = fractions[1, left], fractions[3, left], here[middle]
        to_right, to_left = _blend(centre, here[right], rightwards), _blend(here[left], centre, leftwards)
        return (
            here[right] - centre,
            _blend(_blend(above[middle], above[right], rightwards), to_right, upwards) - centre,
            above[middle] - centre,
            _blend(_blend(above[left], above[middle], leftwards), to_left, upwards) - centre,
            here[left] - centre,
            _blend(to_left, _blend(below[left], below[middle], leftwards), downwards) - centre,
            below[middle] - centre,
            _blend(to_right, _blend(below[middle], below[right], rightwards), downwards) - centre,
        )

    # A loop for each kind of work: in a shared one, the vectorised code would do all three and discard two.
    if work == _SUMMING:
        for column in range(len(signs)):
            totals[column] += _total_magnitude(differences(column))
    elif work == NO_MAGNITUDES:
        for column in range(len(signs)):
            signs[column] = _sign_code(differences(column))
    else:
        for column in range(len(signs)):
            around, code = differences(column), 0
            least = (_total_magnitude(around) / 8 if work == LOCAL_MEAN else limit) - _TIE
            for point in range(8):
                code |= (abs(around[point]) >= least) << point
            signs[column], magnitudes[column] = _sign_code(around), code


@subroutine
def _total_magnitude(differences: tuple[float, ...]) -> float:
    total = 0.0
    for point in range(8):
        total += abs(differences[point])
    return total


@subroutine
def _sign_code(differences: tuple[float, ...]) -> int:
    code = 0
    for point in range(8):
        code |= (differences[point] >= 0) << point
    return code


@subroutine
def _compare_many(ring: Array, row: int, start: int, neighbours: Array, fractions: Array, signs: Array) -> None:
    """One row's uniform labels on any circle, one neighbour after another."""
    centres = ring[row % _RING, start:]
    signs.fill(0)
    for point in range(len(neighbours)):
        top, left = row + _before(neighbours[point, 0]), start + _before(neighbours[point, 1])
        upper, lower = ring[top % _RING, left:], ring[(top + 1) % _RING, left:]
        downwards, bit = _fraction(row, neighbours[point, 0]), 1 << point
        for column in range(len(signs)):
            rightwards, following = fractions[point, column], np.uintp(column + 1)
            above = _blend(upper[column], upper[following], rightwards)
            below = _blend(lower[column], lower[following], rightwards)
            signs[column] |= bit if _blend(above, below, downwards) >= centres[column] else 0
    for column in range(len(signs)):
        signs[column] = _uniform_label(signs[column], len(neighbours))


@subroutine
def _uniform_label(code: int, points: int) -> int:
    """The number of ones if they form a single arc, and otherwise `points + 1`."""
    changes = code ^ ((code >> 1) | ((code & 1) << (points - 1)))
    changes &= changes - 1
    ones = code - ((code >> 1) & 0x55555555)
    ones = (ones & 0x33333333) + ((ones >> 2) & 0x33333333)
    ones = (ones + (ones >> 4)) & 0x0F0F0F0F
    return points + 1 if changes & (changes - 1) else (ones + (ones >> 8) + (ones >> 16) + (ones >> 24)) & 63
