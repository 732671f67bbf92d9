"""The six measures of "Textural Features Corresponding to Visual Perception" (Tamura et al. 1978).

Every pixel gets a best window size, an edge direction and the turn to the edges further along that direction. These
are counted in each block of a 4 × 4 grid, and the measures of the blocks and of the whole come from those counts.
"""

import math

import numpy as np

from histofuse.arrays import Channel, Image, Vector
from histofuse.descriptors.kernels import Array, Planes, kernel, planes_of, subroutine

NAMES = ("coarseness", "contrast", "directionality", "line_likeness", "regularity", "roughness")
_GRID = 4
_BLOCKS = _GRID * _GRID
_OCTAVES = 5
_WIDEST = 2**_OCTAVES
_RING = 2 * _WIDEST + 1  # the rows of the summed-area table that one row's windows reach
_DIRECTIONS = 16  # also the label of a pixel that is not on an edge
_WEAKEST_EDGE = 12  # the mean of the two absolute Prewitt responses
_DISTANCE = 4
_SLOPES = np.tan((np.arange(_DIRECTIONS // 2) + 0.5) * np.pi / _DIRECTIONS).astype(np.float32)
_GRADIENTS = np.arange(_DIRECTIONS) * np.pi / _DIRECTIONS
_ALONG_EDGE = np.rint(_DISTANCE * np.column_stack([np.cos(_GRADIENTS), -np.sin(_GRADIENTS)])).astype(np.intp)
_LIKENESS = np.cos(2 * _GRADIENTS)
_RANGES = np.array([_WIDEST - 2, 127.5, 1, 2])  # of the first four measures
# A block's row of counts: its levels, directions and turns, then the sum of its best window sizes.
_DIRECTIONS_AT, _TURNS_AT, _SIZES_AT = 256, 256 + _DIRECTIONS, 256 + 2 * _DIRECTIONS


def tamura(image: Image) -> Vector:
    """The 6 measures in `NAMES` for each channel of an 8-bit (rows, columns[, 3]) image, with its edges repeated."""
    planes = planes_of(image)
    channels, rows, columns = planes.shape
    table = np.empty((_RING + 1, columns + _RING), np.uint32)
    directions = np.full((rows + 2 * _DISTANCE, columns + 2 * _DISTANCE), _DIRECTIONS, np.uint8)
    counts = np.zeros((channels, _BLOCKS + 1, _SIZES_AT + 1), np.int64)
    measures, values = np.empty((_BLOCKS + 1, 4)), np.empty((channels, len(NAMES)))
    _describe_planes(planes, table, np.empty((2, columns + 2), np.float32), directions, counts, measures, values)
    return values.ravel()


@kernel
def _describe_planes(
    planes: Planes, table: Array, lines: Array, directions: Array, counts: Array, measures: Array, out: Array
) -> None:
    for channel in range(len(planes)):
        blocks = counts[channel]
        _find_directions(planes[channel], lines[0], lines[1], directions)
        _count_levels_and_edges(planes[channel], directions, blocks)
        _sum_best_sizes(planes[channel], table, blocks)
        filled = 0
        for block in range(_BLOCKS + 1):  # the last is the whole image
            if blocks[block, _SIZES_AT]:
                _measure(blocks[block], measures[filled])
                filled += 1
            if block < _BLOCKS:
                for index in range(_SIZES_AT + 1):
                    blocks[_BLOCKS, index] += blocks[block, index]
        filled -= 1
        unevenness = 0.0
        for measure in range(4):
            mean = squares = 0.0
            for block in range(filled):
                mean += measures[block, measure]
            for block in range(filled):
                gap = measures[block, measure] - mean / filled
                squares += gap * gap
            unevenness += math.sqrt(squares / filled) / _RANGES[measure]
            out[channel, measure] = measures[filled, measure]
        out[channel, 4] = 1 - unevenness / 2  # a deviation is at most half of its range
        out[channel, 5] = out[channel, 0] + out[channel, 1]


@subroutine
def _clamped(index: int, length: int) -> int:
    return 0 if index < 0 else index if index < length else length - 1


@subroutine
def _block_start(block: int, length: int) -> int:
    return (block * length + _GRID - 1) // _GRID


@subroutine
def _find_directions(plane: Channel, sums: Array, rises: Array, directions: Array) -> None:
    """Label each pixel with the nearest of 16 directions of its Prewitt gradient, inside a frame of non-edges."""
    rows, columns = plane.shape
    for row in range(rows):
        above, here, below = plane[_clamped(row - 1, rows)], plane[row], plane[_clamped(row + 1, rows)]
        for column in range(columns):
            upper, lower = np.float32(above[column]), np.float32(below[column])
            sums[np.uintp(column + 1)] = upper + np.float32(here[column]) + lower
            rises[np.uintp(column + 1)] = lower - upper
        sums[0], sums[-1], rises[0], rises[-1] = sums[1], sums[-2], rises[1], rises[-2]
        labels = directions[row + _DISTANCE, _DISTANCE:]
        for column in range(columns):
            right = sums[np.uintp(column + 2)] - sums[column]
            down = rises[column] + rises[np.uintp(column + 1)] + rises[np.uintp(column + 2)]
            steps = 0
            for edge in range(len(_SLOPES)):
                steps += abs(down) > abs(right) * _SLOPES[edge]
            label = -steps % _DIRECTIONS if down * right < 0 else steps
            labels[column] = label if abs(down) + abs(right) >= np.float32(2 * _WEAKEST_EDGE) else _DIRECTIONS


@subroutine
def _count_levels_and_edges(plane: Channel, directions: Array, blocks: Array) -> None:
    rows, columns = plane.shape
    for row in range(rows):
        for block in range(_GRID):
            counts = blocks[row * _GRID // rows * _GRID + block]
            for column in range(_block_start(block, columns), _block_start(block + 1, columns)):
                counts[plane[row, np.uintp(column)]] += 1
                y, x = row + _DISTANCE, column + _DISTANCE
                label = directions[np.uintp(y), np.uintp(x)]
                if label != _DIRECTIONS:
                    counts[np.uintp(_DIRECTIONS_AT + label)] += 1
                    for way in range(-1, 2, 2):
                        down, right = way * _ALONG_EDGE[label, 0], way * _ALONG_EDGE[label, 1]
                        other = directions[np.uintp(y + down), np.uintp(x + right)]
                        turn = (np.intp(other) - np.intp(label)) % _DIRECTIONS
                        counts[np.uintp(_TURNS_AT + turn)] += other != _DIRECTIONS


@subroutine
def _sum_best_sizes(plane: Channel, table: Array, blocks: Array) -> None:
    """A pixel's best size is that of the two windows meeting at it whose means differ most; the largest, in a tie.

    The summed-area table may wrap round at 32 bits, which leaves its differences right.
    """
    rows, columns = plane.shape
    best = table[_RING]
    for column in range(table.shape[1]):
        table[0, column] = 0
    for newest in range(1, rows + 2 * _WIDEST):
        source = plane[_clamped(newest - 1 - _WIDEST, rows)]
        previous, current, running = table[(newest - 1) % _RING], table[newest % _RING], 0
        for column in range(table.shape[1]):
            current[column] = previous[column] + running
            running += source[np.uintp(_clamped(column - _WIDEST, columns))]
        row, middle = newest - 2 * _WIDEST, newest - _WIDEST
        if row < 0:
            continue
        for column in range(columns):
            best[column] = 0
        for octave in range(1, _OCTAVES + 1):
            size, half, shift = 1 << octave, 1 << (octave - 1), 2 * (_OCTAVES - octave) + 3
            top, upper, level = table[(middle - size) % _RING], table[(middle - half) % _RING], table[middle % _RING]
            lower, bottom = table[(middle + half) % _RING], table[(middle + size) % _RING]
            for column in range(columns):
                x = column + _WIDEST
                far_left, left, centre = np.uintp(x - size), np.uintp(x - half), np.uintp(x)
                right, far_right = np.uintp(x + half), np.uintp(x + size)
                across = lower[far_right] + lower[far_left] - upper[far_right] - upper[far_left]
                down = bottom[right] + top[right] - bottom[left] - top[left]
                across += (upper[centre] - lower[centre]) << np.uint32(1)
                down += (level[left] - level[right]) << np.uint32(1)
                # Scaled to one window size, with the octave in the low bits to break ties.
                key = np.uint32(max(abs(np.int32(across)), abs(np.int32(down))) * (1 << shift) + octave)
                best[column] = max(best[column], key)
        for block in range(_GRID):
            keys, total = best[_block_start(block, columns) : _block_start(block + 1, columns)], 0
            for column in range(len(keys)):
                total += 1 << (keys[column] & 7)
            blocks[row * _GRID // rows * _GRID + block, _SIZES_AT] += total


@subroutine
def _measure(counts: Array, out: Array) -> None:
    """Coarseness, contrast, directionality and line-likeness, from one row of counts."""
    pixels = weighted = 0
    for level in range(256):
        pixels += counts[level]
        weighted += level * counts[level]
    mean, second, fourth = weighted / pixels, 0.0, 0.0
    for level in range(256):
        square = (level - mean) * (level - mean)
        second += counts[level] * square
        fourth += counts[level] * square * square
    out[0] = counts[_SIZES_AT] / pixels
    out[1] = second / pixels / math.sqrt(math.sqrt(fourth / pixels)) if fourth else 0.0

    edges = pairs = tallest = least_spread = 0
    likeness = 0.0
    for label in range(_DIRECTIONS):
        height, spread = counts[_DIRECTIONS_AT + label], 0
        for gap in range(-_DIRECTIONS // 2, _DIRECTIONS // 2):
            spread += gap * gap * counts[_DIRECTIONS_AT + (label + gap) % _DIRECTIONS]
        if height > tallest or (height == tallest and spread < least_spread):
            tallest, least_spread = height, spread
        edges += height
        pairs += counts[_TURNS_AT + label]
        likeness += counts[_TURNS_AT + label] * _LIKENESS[label]
    out[2] = 1 - least_spread / (edges * _DIRECTIONS * _DIRECTIONS / 4) if edges else 0.0
    out[3] = likeness / pairs if pairs else 0.0
