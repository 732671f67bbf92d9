"""The grey-level co-occurrence kernel that glcm1, glcm4 and haralick share (Haralick et al. 1973).

Pairs are counted once, and only the cells that occur are visited. Most statistics then come from four short
histograms: of the first level, the second, their sum and their absolute difference.
"""

import math
from collections.abc import Sequence

import numpy as np

from histofuse.arrays import Channel, Image, Matrix, Vector
from histofuse.descriptors.inputs import is_paper
from histofuse.descriptors.kernels import Array, Planes, kernel, planes_of, subroutine
from histofuse.errors import OptionError

OFFSETS = ((0, 1), (1, 1), (1, 0), (1, -1))  # (row, column)
STATISTICS = (
    "autocorrelation",
    "contrast",
    "correlation",
    "correlation_centred",
    "cluster_prominence",
    "cluster_shade",
    "dissimilarity",
    "energy",
    "entropy",
    "inverse_difference_moment",
    "inverse_difference",
    "maximum_probability",
    "sum_of_squares",
    "sum_average",
    "sum_variance",
    "sum_entropy",
    "difference_variance",
    "difference_entropy",
    "inverse_difference_normalised",
    "inverse_difference_moment_normalised",
    "information_correlation_1",
    "information_correlation_2",
)
_LEVELS = 256
_CELLS = _LEVELS * _LEVELS
_FEW_PAIRS = _CELLS // 2  # below this, noting each new cell costs less than searching the matrix
_LOGARITHMS = np.log(np.maximum(np.arange(2048), 1))


def statistic_names(offsets: Sequence[tuple[int, int]]) -> list[str]:
    return [f"{down}_{right}.{statistic}" for down, right in offsets for statistic in STATISTICS]


def cooccurrence_statistics(image: Image, offsets: Sequence[tuple[int, int]], convention: str) -> Array:
    """The `STATISTICS` of an 8-bit image at some of the `OFFSETS`, as (channels, offsets, 22)."""
    planes = planes_of(image)
    values = np.empty((len(planes), len(offsets), len(STATISTICS)))
    counts, cells = np.zeros(_CELLS, np.uint32), np.empty(_CELLS + 1, np.uint16)
    keys, histograms = np.empty(planes.shape[2], np.uint16), np.empty((4, 2 * _LEVELS), np.int64)
    _describe_planes(planes, np.array(offsets), is_paper(convention), counts, cells, keys, histograms, values)
    return values


def matrix_statistics(matrix: Matrix, *, first_level: int = 0) -> Vector:
    """The standard `STATISTICS` of a square matrix of pair counts, made symmetric, whose first row is `first_level`.

    For matrices counted elsewhere: under a mask, in a volume or at fewer levels.
    """
    matrix = np.asarray(matrix)
    square = matrix.ndim == 2 and matrix.shape[0] == matrix.shape[1] <= _LEVELS
    if not (square and matrix.dtype.kind in "iu" and matrix.any() and matrix.min() >= 0 and matrix.max() < 2**31):
        raise OptionError(
            f"a co-occurrence matrix must be square, of up to {_LEVELS} levels, and hold whole counts below 2³¹, "
            "not all zero. Pass it before it is normalised."
        )
    levels, matrix = len(matrix), matrix.astype(np.uint32)
    counts = np.pad(np.triu(matrix) + np.triu(matrix.T, 1), (0, _LEVELS - levels)).ravel()
    cells, values = np.flatnonzero(counts).astype(np.uint16), np.empty(len(STATISTICS))
    _summarise_one(counts, cells, levels, first_level, np.empty((4, 2 * _LEVELS), np.int64), values)
    return values


@kernel
def _summarise_one(counts: Array, cells: Array, levels: int, first_level: int, histograms: Array, out: Array) -> None:
    _summarise(counts, cells, levels, first_level, False, histograms, out)


@kernel
def _describe_planes(
    planes: Planes, offsets: Array, paper: bool, counts: Array, cells: Array, keys: Array, histograms: Array, out: Array
) -> None:
    for channel in range(len(planes)):
        for direction in range(len(offsets)):
            down, right = offsets[direction, 0], offsets[direction, 1]
            found = _count_pairs(planes[channel], down, right, not paper, counts, cells, keys)
            first_level = 1 if paper else 0
            _summarise(counts, cells[:found], np.intp(_LEVELS), first_level, paper, histograms, out[channel, direction])


@subroutine
def _count_pairs(
    plane: Channel, down: int, right: int, symmetric: bool, counts: Array, cells: Array, keys: Array
) -> int:
    """Fill the zeroed `counts`, list the cells that occur, and return their number.

    A symmetric matrix is kept as its upper triangle.
    """
    rows, columns = plane.shape[0] - down, plane.shape[1] - abs(right)
    if rows * columns == 0:  # no pairs: a flat image at the mean level
        total = 0
        for level in plane.flat:
            total += int(level)
        cells[0] = (2 * total + plane.size) // (2 * plane.size) * (_LEVELS + 1)
        counts[cells[0]] = 1
        return 1
    few, found, start = rows * columns < _FEW_PAIRS, 0, int(right < 0)
    for row in range(rows):
        firsts, seconds = plane[row, start:], plane[row + down, start + right :]
        for column in range(columns):
            first, second = firsts[column], seconds[column]
            swap = symmetric & (first > second)
            keys[column] = (second if swap else first) * _LEVELS + (first if swap else second)
        if few:
            for column in range(columns):
                key = keys[column]
                cells[np.uintp(found)] = key
                found += counts[key] == 0
                counts[key] += 1
        else:
            for column in range(columns):
                counts[keys[column]] += 1
    if not few:
        for cell in range(_CELLS):
            cells[np.uintp(found)] = cell
            found += counts[cell] != 0
    return found


@subroutine
def _log(count: int) -> float:
    return _LOGARITHMS[np.uintp(count)] if count < len(_LOGARITHMS) else math.log(count)


@subroutine
def _moments(histogram: Array, total: int) -> tuple[float, float, float, float, float]:
    """The mean, the central moments 2 to 4 and the entropy in nats."""
    weighted = 0
    for level in range(len(histogram)):
        weighted += level * histogram[level]
    mean, log_total = weighted / total, _log(total)
    second = third = fourth = entropy = 0.0
    for level in range(len(histogram)):
        count, gap = histogram[level], level - mean
        second += count * gap * gap
        third += count * gap * gap * gap
        fourth += count * gap * gap * gap * gap
        entropy += count * (log_total - _log(count))
    return mean, second / total, third / total, fourth / total, entropy / total


@subroutine
def _summarise(
    counts: Array, cells: Array, levels: int, first_level: int, paper: bool, histograms: Array, out: Array
) -> None:
    """Write the `STATISTICS` of the listed cells to `out`, and leave `counts` zeroed for the next matrix."""
    firsts, seconds, sums, differences = histograms[0], histograms[1], histograms[2], histograms[3]
    for level in range(len(sums)):
        firsts[level] = seconds[level] = sums[level] = differences[level] = 0
    copies = 1 if paper else 2  # a symmetric matrix counts each pair both ways round
    total = 0
    for cell in cells:
        total += copies * counts[cell]
    log_total, largest, squares, entropy = _log(total), 0, 0.0, 0.0
    for cell in cells:
        first, second, count = cell >> 8, cell & 255, int(counts[cell])
        counts[cell] = 0
        firsts[np.uintp(first)] += count
        seconds[np.uintp(second)] += count
        weight = copies * count
        sums[np.uintp(first + second)] += weight
        differences[np.uintp(abs(first - second))] += weight
        entry = weight if first == second else count
        largest = entry if entry > largest else largest
        squares += float(weight) * entry
        entropy += weight * (log_total - _log(entry))
    entropy /= total
    if not paper:
        for level in range(levels):
            firsts[level] = seconds[level] = firsts[level] + seconds[level]

    mean_x, variance_x, _, _, entropy_x = _moments(firsts[:levels], total)
    mean_y, variance_y, _, _, entropy_y = _moments(seconds[:levels], total)
    _, sum_variance, shade, prominence, sum_entropy = _moments(sums, total)
    dissimilarity, difference_variance, _, _, difference_entropy = _moments(differences[:levels], total)
    mean_x, mean_y = mean_x + first_level, mean_y + first_level
    contrast = difference_variance + dissimilarity * dissimilarity
    covariance = (sum_variance - variance_x - variance_y) / 2
    correlation = covariance / math.sqrt(variance_x * variance_y) if variance_x * variance_y > 0 else 1.0
    unit = 1.0 if paper else 1 / math.log(2)  # nats or bits
    # HXY1 and HXY2 both equal HX + HY, so the two information measures need only the mutual information.
    information = entropy_x + entropy_y - entropy
    information = information if information > 0 else 0.0
    larger_entropy = entropy_x if entropy_x > entropy_y else entropy_y
    inverse = inverse_moment = inverse_normalised = inverse_moment_normalised = 0.0
    for gap in range(levels):
        share, fraction = differences[gap] / total, gap / levels
        inverse += share / (1 + gap)
        inverse_moment += share / (1 + gap * gap)
        inverse_normalised += share / (1 + fraction)
        inverse_moment_normalised += share / (1 + fraction * fraction)
    if paper:  # its three variances are not taken about their means
        from_mean_entry, from_sum_entropy = mean_x - 1 / (levels * levels), mean_x + mean_y - sum_entropy
        variance_x += from_mean_entry * from_mean_entry
        sum_variance += from_sum_entropy * from_sum_entropy
        difference_variance = contrast

    values = (
        covariance + mean_x * mean_y,
        contrast,
        correlation,
        correlation,
        prominence,
        shade,
        dissimilarity,
        squares / total / total,
        entropy * unit,
        inverse_moment,
        inverse,
        largest / total,
        variance_x,
        mean_x + mean_y,
        sum_variance,
        sum_entropy * unit,
        difference_variance,
        difference_entropy * unit,
        inverse_normalised,
        inverse_moment_normalised,
        -information / larger_entropy if larger_entropy > 0 else 0.0,
        math.sqrt(1 - math.exp(-2 * information * unit)),
    )
    for index in range(len(values)):
        out[index] = values[index]
