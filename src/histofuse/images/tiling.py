"""The grid of tiles that covers a slide's tissue at a model's size and scale."""

from contextlib import suppress
from dataclasses import dataclass

import cv2
import numpy as np

from histofuse.arrays import Image, Indices, Mask, Matrix
from histofuse.errors import SlideError, UnreadableImageError
from histofuse.images.ink import DETAIL_MPP, DETAIL_PIXELS
from histofuse.images.ref import Region
from histofuse.images.slide import Slide, check_mpp
from histofuse.images.tissue import tissue_mask

LEAST_TISSUE_SHARE = 0.25
MASK_MPP, MASK_PIXELS_A_TILE, MASK_MOST_SIDE = 8.0, 6, 4096
MAX_GRID_TILES = 20_000_000
COARSEST_CLOSE_UP = 2.5  # microns a pixel


@dataclass(frozen=True)
class Tiling:
    """The tiles that hold tissue, row by row. `rows[i]` and `columns[i]` place `regions[i]` in the grid."""

    regions: list[Region]
    rows: Indices
    columns: Indices
    x_edges: Indices  # of the whole grid, in full-resolution pixels: column c runs from x_edges[c] to x_edges[c + 1]
    y_edges: Indices
    tissue_mm2: float

    @property
    def grid_shape(self) -> tuple[int, int]:
        return len(self.y_edges) - 1, len(self.x_edges) - 1


def tissue_tiles(slide: Slide, shape: tuple[int, int], mpp: float) -> Tiling:
    """Tiles that read as `shape` (rows, columns) at `mpp` microns a pixel, and lie wholly in the scan region."""
    check_mpp(mpp, "the tiles")
    slide_mpp = require_scale(slide)
    x, y, width, height = slide.bounds
    shape = (int(shape[0]), int(shape[1]))
    down, across = (_step(pixels, mpp / slide_mpp) for pixels in shape)
    if min(across, down) < 1 or (width / across) * (height / down) > MAX_GRID_TILES:
        raise SlideError(
            f"tiles of {shape[1]} × {shape[0]} at {mpp:g} microns a pixel are too small for {slide.path} at "
            f"{slide_mpp:g}: the limit is {MAX_GRID_TILES:,} tiles, of a pixel or more. Check --mpp and --model-mpp."
        )
    x_edges, y_edges = _edges(width, across), _edges(height, down)

    reduction = min(MASK_MPP / slide_mpp, min(across, down) / MASK_PIXELS_A_TILE)
    mask, damaged = slide_mask(slide, min(MASK_MOST_SIDE, max(1, round(max(width, height) / reduction))))
    # Where the overview is damaged the tiles are kept, to be read or reported one by one.
    shares = _shares(mask | damaged, y_edges / height, x_edges / width)
    rows, columns = np.nonzero(shares >= LEAST_TISSUE_SHARE)
    lefts, tops = (x + x_edges).tolist(), (y + y_edges).tolist()
    widths, heights = np.diff(x_edges).tolist(), np.diff(y_edges).tolist()
    regions = [
        Region(lefts[column], tops[row], widths[column], heights[row], shape)
        for row, column in zip(rows.tolist(), columns.tolist(), strict=True)
    ]
    area = np.count_nonzero(mask) / mask.size * width * height * (slide_mpp / 1000) ** 2
    return Tiling(regions, rows, columns, x + x_edges, y + y_edges, float(area))


def slide_mask(slide: Slide, longest_side: int) -> tuple[Mask, Mask]:
    """Where the scan region has tissue, and where it is damaged."""
    mpp, (x, y, width, height) = require_scale(slide), slide.bounds
    overview, damaged = slide.overview(longest_side)
    side = round(DETAIL_PIXELS * DETAIL_MPP / mpp)

    def close_up(row: int, column: int) -> Image | None:
        left = x + round((column + 0.5) * width / overview.shape[1] - side / 2)
        top = y + round((row + 0.5) * height / overview.shape[0] - side / 2)
        with suppress(UnreadableImageError):
            return slide.read(Region(left, top, side, side, (min(side, DETAIL_PIXELS),) * 2))
        return None

    return tissue_mask(
        overview, mpp * width / overview.shape[1], close_up if mpp <= COARSEST_CLOSE_UP else None
    ), damaged


def require_scale(slide: Slide, how: str = "with --mpp") -> float:
    if slide.mpp is None:
        raise SlideError(
            f"{slide.path} states no scale, or one that no scanner has. Give its microns a pixel {how}: "
            "a 40× scan is about 0.25, and a 20× scan about 0.5."
        )
    return slide.mpp


def _step(pixels: int, scale: float) -> float:
    """A tile's side at full resolution. Resampling by less than a pixel would only blur it."""
    return pixels if abs(pixels * scale - pixels) < 1 else pixels * scale


def _edges(length: int, step: float) -> Indices:
    """Each edge is rounded by itself, so that the error does not add up."""
    edges = np.rint(np.arange(int(length / step) + 2) * step).astype(np.intp)
    return edges[edges <= length]


def _shares(mask: Mask, down: Matrix, across: Matrix) -> Matrix:
    """The mask's mean in each cell of a grid whose edges are given as fractions of its sides."""
    sums = cv2.integral(mask.view(np.uint8))
    for axis, fractions in enumerate((down, across)):
        # Interpolating the running sum counts a pixel on an edge in proportion.
        edges = fractions * mask.shape[axis]
        before = np.minimum(edges.astype(np.intp), mask.shape[axis] - 1)
        lower, upper = sums.take(before, axis), sums.take(before + 1, axis)
        at_edges = lower + (upper - lower) * np.expand_dims(edges - before, 1 - axis)
        sums = np.diff(at_edges, axis=axis) / np.expand_dims(np.diff(edges), 1 - axis)
    return sums
