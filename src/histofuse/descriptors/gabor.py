"""Responses to a bank of Gabor filters.

A filter with a round envelope is a horizontal filter followed by a vertical one. Each of those has an even and an odd
part, which share their loads, and the filter at the mirrored angle is the same four results with other signs.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from itertools import product

import numpy as np

from histofuse.arrays import Channel, Image, Vector
from histofuse.descriptors.kernels import Array, Planes, frozen, kernel, planes_of, subroutine

_SCALES, _ANGLES, _GRID = 5, 8, 10
_REACH = 19  # of a 39 × 39 kernel
# Tiles have a fixed width, so that the compiler knows every stride, and are small enough to stay in the cache.
_WIDTH, _HEIGHT = 64, 256
_LINE = _WIDTH + 2 * _REACH
NAMES = tuple(
    f"scale_{scale}.angle_{angle}.cell_{row}_{column}"
    for scale, angle, row, column in product(*map(range, (_SCALES, _ANGLES, _GRID, _GRID)))
)


def _filter_bank() -> Array:
    """(scale, angle up to 90°, horizontal or vertical, even or odd, distance from the centre)."""
    frequencies = 0.25 / np.sqrt(2) ** np.arange(_SCALES)
    angles = np.pi * np.arange(_ANGLES // 2 + 1) / _ANGLES
    components = np.round(np.column_stack([np.cos(angles), np.sin(angles)]), 15)
    cycles = frequencies[:, None, None, None] * np.arange(_REACH + 1)  # σ is one wavelength
    envelopes = frequencies[:, None, None, None] / np.sqrt(2 * np.pi) * np.exp(-(cycles**2) / 2)
    waves = envelopes * np.exp(2j * np.pi * cycles * components[..., None])
    return frozen(np.stack([waves.real, waves.imag], axis=3).astype(np.float32))


_BANK = _filter_bank()


def gabor(image: Image) -> Vector:
    """4,000 values for each channel of an 8-bit (rows, columns[, 3]) image, as (scale, angle, row, column).

    Each is the mean magnitude of the response to one complex 39 × 39 filter over one cell of a 10 × 10 grid. The
    wavelengths are 4 to 16 pixels in steps of √2, and the waves' angles step by 22.5° from rightwards towards down.
    """
    planes = planes_of(image)
    (rows, bands), (columns, stripes) = _axis(planes.shape[1]), _axis(planes.shape[2])
    held = min(planes.shape[1], _HEIGHT) + 2 * _REACH
    tile, filtered = np.empty(held * _LINE, np.float32), np.empty((2, held * _WIDTH), np.float32)
    parts, means = np.empty((6, _WIDTH), np.float32), np.zeros((len(planes), _SCALES, _ANGLES, _GRID, _GRID))
    _describe_planes(planes, rows, columns, bands, stripes, _BANK, tile, filtered, parts, means)
    return means.ravel()


@lru_cache(maxsize=16)
def _axis(length: int) -> tuple[Array, Array]:
    """Where each place on a mirrored axis comes from, and each cell's start and stop. No cell is empty."""
    sources = np.pad(np.arange(length, dtype=np.uint32), (_REACH, _REACH + _WIDTH), mode="reflect")
    edges = np.arange(_GRID + 1) * length // _GRID
    return frozen(sources), frozen(np.column_stack([edges[:-1], np.maximum(edges[1:], edges[:-1] + 1)]))


def _line_filter(stride: int) -> Callable[..., None]:
    def apply(source: Array, start: int, weights: Array, even: Array, odd: Array) -> None:
        for column in range(_WIDTH):
            centre = start + column + _REACH * stride
            even_sum, odd_sum = weights[0, 0] * source[np.uintp(centre)], np.float32(0)
            for step in range(1, _REACH + 1):
                after, before = source[np.uintp(centre + step * stride)], source[np.uintp(centre - step * stride)]
                even_sum += weights[0, step] * (after + before)
                odd_sum += weights[1, step] * (after - before)
            even[column], odd[column] = even_sum, odd_sum

    return subroutine(apply)


_filter_across, _filter_down = _line_filter(1), _line_filter(_WIDTH)


@kernel
def _describe_planes(
    planes: Planes,
    rows: Array,
    columns: Array,
    bands: Array,
    stripes: Array,
    bank: Array,
    tile: Array,
    filtered: Array,
    parts: Array,
    means: Array,
) -> None:
    for channel in range(len(planes)):
        for top in range(0, planes.shape[1], _HEIGHT):
            height = min(_HEIGHT, planes.shape[1] - top)
            for left in range(0, planes.shape[2], _WIDTH):
                _load_tile(planes[channel], rows[top : top + height + 2 * _REACH], columns[left:], tile)
                for scale in range(_SCALES):
                    for angle in range(_ANGLES // 2 + 1):
                        across, down = bank[scale, angle, 0], bank[scale, angle, 1]
                        for row in range(height + 2 * _REACH):
                            start = row * _WIDTH
                            _filter_across(tile, row * _LINE, across, filtered[0, start:], filtered[1, start:])
                        for band in range(_GRID):
                            first, last = max(bands[band, 0] - top, 0), min(bands[band, 1] - top, height)
                            if first >= last:
                                continue
                            _sum_magnitudes(filtered, first, last, down, parts)
                            depth, cells = bands[band, 1] - bands[band, 0], means[channel, scale]
                            _add_to_cells(parts[4], left, stripes, depth, cells[angle, band])
                            if 0 < angle < _ANGLES // 2:
                                _add_to_cells(parts[5], left, stripes, depth, cells[_ANGLES - angle, band])


@subroutine
def _load_tile(plane: Channel, rows: Array, columns: Array, tile: Array) -> None:
    for row in range(len(rows)):
        for column in range(_LINE):
            tile[np.uintp(row * _LINE + column)] = plane[rows[row], columns[column]]


@subroutine
def _sum_magnitudes(filtered: Array, first: int, last: int, weights: Array, parts: Array) -> None:
    """Sum each column's magnitudes over some rows: to `parts[4]` for an angle, and to `parts[5]` for its mirror."""
    even_even, even_odd, odd_even, odd_odd = parts[0], parts[1], parts[2], parts[3]
    direct, mirrored = parts[4], parts[5]
    for column in range(_WIDTH):
        direct[column] = mirrored[column] = 0
    for row in range(first, last):
        _filter_down(filtered[0], row * _WIDTH, weights, even_even, even_odd)
        _filter_down(filtered[1], row * _WIDTH, weights, odd_even, odd_odd)
        for column in range(_WIDTH):
            real, imaginary = even_even[column] - odd_odd[column], even_odd[column] + odd_even[column]
            direct[column] += math.sqrt(real * real + imaginary * imaginary)
            real, imaginary = even_even[column] + odd_odd[column], even_odd[column] - odd_even[column]
            mirrored[column] += math.sqrt(real * real + imaginary * imaginary)


@subroutine
def _add_to_cells(sums: Array, left: int, stripes: Array, depth: int, cells: Array) -> None:
    for stripe in range(_GRID):
        start, stop, total = stripes[stripe, 0], stripes[stripe, 1], 0.0
        for column in range(max(start - left, 0), min(stop - left, _WIDTH)):
            total += sums[np.uintp(column)]
        cells[stripe] += total / (depth * (stop - start))
