"""Histograms of oriented gradients (Dalal and Triggs 2005), on a grid that scales with the image."""

import math
from itertools import product

import numpy as np

from histofuse.arrays import Channel, Image, Vector
from histofuse.descriptors.kernels import Array, Planes, kernel, planes_of, subroutine

_DOWN, _ACROSS, _BINS = 3, 5, 9
_SLOPES = np.tan(np.radians([20, 40, 60, 80])).astype(np.float32)  # the edges of the bins in one quadrant
_CLIP, _EPSILON = 0.2, 1e-5
NAMES = tuple(
    f"block_{top}_{left}.cell_{top + down}_{left + right}.degrees_{20 * angle}"
    for top, left, down, right, angle in product(*map(range, (_DOWN - 1, _ACROSS - 1, 2, 2, _BINS)))
)


def hog(image: Image) -> Vector:
    """288 values from 0 to 1 for each channel of an 8-bit (rows, columns[, 3]) image.

    3 × 5 cells of `rows // 3` by `columns // 5` pixels each have 9 bins of unsigned direction. Every block of 2 × 2
    cells is normalised by L2-Hys.
    """
    planes = planes_of(image)
    cells = np.zeros((len(planes), _DOWN, _ACROSS, _BINS))
    blocks = np.empty((len(planes), _DOWN - 1, _ACROSS - 1, 4 * _BINS))
    _describe_planes(planes, np.empty(planes.shape[2], np.float32), np.empty(planes.shape[2], np.uint32), cells, blocks)
    return blocks.ravel()


@kernel
def _describe_planes(planes: Planes, strengths: Array, bins: Array, cells: Array, blocks: Array) -> None:
    for channel in range(len(planes)):
        _fill_cells(planes[channel], strengths, bins, cells[channel])
        for top in range(_DOWN - 1):
            for left in range(_ACROSS - 1):
                block = blocks[channel, top, left]
                for cell in range(4):
                    for angle in range(_BINS):
                        block[cell * _BINS + angle] = cells[channel, top + cell // 2, left + cell % 2, angle]
                _normalise(block, _CLIP)
                _normalise(block, 1.0)


@subroutine
def _fill_cells(plane: Channel, strengths: Array, bins: Array, cells: Array) -> None:
    """Add each gradient's strength, over the cell's area, to its bin. Differences across the border are zero."""
    rows, columns = plane.shape
    height, width = rows // _DOWN or 1, columns // _ACROSS or 1
    area = np.float32(height * width)
    for row in range(rows if rows < _DOWN else _DOWN * height):
        inside = 0 < row < rows - 1
        above, here, below = plane[row - inside], plane[row], plane[row + inside]
        for before in range(columns - 2):
            column, after = np.uintp(before + 1), np.uintp(before + 2)
            down = np.float32(below[column]) - np.float32(above[column])
            right = np.float32(here[after]) - np.float32(here[before])
            steps = 0
            for edge in range(len(_SLOPES)):
                steps += abs(down) > abs(right) * _SLOPES[edge]
            bins[column] = _BINS - 1 - steps if down * right < 0 else steps
            strengths[column] = math.sqrt(down * down + right * right) / area
        for end in (0, columns - 1):
            bins[end], strengths[end] = _BINS // 2, abs(np.float32(below[end]) - np.float32(above[end])) / area
        band = cells[row // height]
        # Taking the cells in turn keeps one addition from waiting for the last.
        for offset in range(width):
            for cell in range(columns if columns < _ACROSS else _ACROSS):
                column = np.uintp(cell * width + offset)
                band[cell, bins[column]] += strengths[column]


@subroutine
def _normalise(block: Array, most: float) -> None:
    squares = _EPSILON * _EPSILON
    for index in range(len(block)):
        squares += block[index] * block[index]
    for index in range(len(block)):
        value = block[index] / math.sqrt(squares)
        block[index] = value if value < most else most
