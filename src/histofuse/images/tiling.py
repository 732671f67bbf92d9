"""The grid of tiles that covers a slide's tissue at a model's size and scale."""

import math
from contextlib import suppress
from dataclasses import dataclass

import cv2
import numpy as np

from histofuse.arrays import Image, Indices, Mask, Matrix
from histofuse.errors import OptionError, SlideError, UnreadableImageError
from histofuse.images.ink import DETAIL_MPP, DETAIL_PIXELS
from histofuse.images.ref import Region
from histofuse.images.slide import Slide, check_mpp
from histofuse.images.tissue import tissue_mask

LEAST_TISSUE_SHARE = 0.25
MASK_MPP, MASK_PIXELS_A_TILE, MASK_MOST_SIDE = 8.0, 6, 4096
MAX_GRID_TILES = 20_000_000
MOST_OVERLAP = 0.9
COARSEST_CLOSE_UP = 2.5  # microns a pixel


@dataclass(frozen=True)
class Tiling:
    """The tiles that hold tissue, row by row. `rows[i]` and `columns[i]` place `regions[i]` in the grid.

    Tiles may overlap, but the grid's cells do not. A cell is the part of the slide that its tile stands for: the
    whole tile, the middle of an overlapping one, or the strip that a tile at the right or bottom adds.
    """

    regions: list[Region]
    rows: Indices
    columns: Indices
    x_edges: Indices  # of the whole grid, in full-resolution pixels: column c runs from x_edges[c] to x_edges[c + 1]
    y_edges: Indices
    strides: tuple[float, float]  # across and down: the size of every cell but the outermost
    tissue_mm2: float

    @property
    def grid_shape(self) -> tuple[int, int]:
        return len(self.y_edges) - 1, len(self.x_edges) - 1


def tissue_tiles(slide: Slide, shape: tuple[int, int], mpp: float, overlap: float = 0) -> Tiling:
    """Cut a slide's tissue into tiles that read as `shape` (rows, columns) at `mpp` microns a pixel.

    Neighbours share `overlap` of a side. The last tile of a row or column is moved back to end with the scan region.
    """
    check_mpp(mpp, "the tiles")
    check_overlap(overlap)
    slide_mpp = require_scale(slide)
    x, y, width, height = slide.bounds
    shape = (int(shape[0]), int(shape[1]))
    down, across = (tile_step(pixels, mpp / slide_mpp) for pixels in shape)
    strides = across * (1 - overlap), down * (1 - overlap)
    if min(strides) < 1 or (width / strides[0]) * (height / strides[1]) > MAX_GRID_TILES:
        raise SlideError(
            f"tiles of {shape[1]} × {shape[0]} at {mpp:g} microns a pixel are too small for {slide.path} at "
            f"{slide_mpp:g}: the limit is {MAX_GRID_TILES:,} tiles, a pixel or more apart. "
            f"Check {'--overlap, ' * bool(overlap)}--mpp and --model-mpp."
        )
    (x_spans, x_edges), (y_spans, y_edges) = _axis(width, across, strides[0]), _axis(height, down, strides[1])

    reduction = min(MASK_MPP / slide_mpp, min(across, down) / MASK_PIXELS_A_TILE)
    mask, damaged = slide_mask(slide, min(MASK_MOST_SIDE, max(1, round(max(width, height) / reduction))))
    # Where the overview is damaged the tiles are kept, to be read or reported one by one.
    sums = cv2.integral((mask | damaged).view(np.uint8))
    kept = _shares(sums, y_spans / height, x_spans / width) >= LEAST_TISSUE_SHARE
    x_cells, y_cells = (np.stack([edges[:-1], edges[1:]]) for edges in (x_edges, y_edges))
    rows, columns = np.nonzero(kept & (_shares(sums, y_cells / height, x_cells / width) >= LEAST_TISSUE_SHARE))
    lefts, tops = (x + x_spans[0]).tolist(), (y + y_spans[0]).tolist()
    widths, heights = ((spans[1] - spans[0]).tolist() for spans in (x_spans, y_spans))
    regions = [
        Region(lefts[column], tops[row], widths[column], heights[row], shape)
        for row, column in zip(rows.tolist(), columns.tolist(), strict=True)
    ]
    area = np.count_nonzero(mask) / mask.size * width * height * (slide_mpp / 1000) ** 2
    return Tiling(regions, rows, columns, x + x_edges, y + y_edges, strides, float(area))


def check_overlap(overlap: float) -> None:
    if not 0 <= overlap <= MOST_OVERLAP:
        raise OptionError(f"--overlap is {overlap:g}. Give a share of a tile's side from 0 to {MOST_OVERLAP}, as 0.5.")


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


def tile_step(pixels: int, scale: float) -> float:
    """A tile's side at full resolution. Resampling by less than a pixel would only blur it."""
    return pixels if abs(pixels * scale - pixels) < 1 else pixels * scale


def _axis(length: int, side: float, stride: float) -> tuple[Indices, Indices]:
    """Place tiles along one side. Returns their starts and ends as (2, tiles), and the edges of their cells."""
    count = max(0, math.ceil((length - side - 0.5) / stride)) + 1 if round(side) <= length else 0
    starts = np.arange(count) * stride
    # Each edge is rounded by itself, so that the error does not add up.
    spans = np.rint(np.minimum(starts, length - side) + np.array([[0], [side]])).clip(0, length)
    inner = np.rint(starts[1:] + (side - stride) / 2).clip(max=length - 1)
    return spans.astype(np.intp), np.r_[0, inner, length][: count + 1].astype(np.intp)


def _shares(sums: Matrix, down: Matrix, across: Matrix) -> Matrix:
    """Average a mask, given as its integral image, in a grid of boxes. Their spans are fractions of its sides."""
    for axis, spans in enumerate((down, across)):
        # Interpolating the running sum counts a pixel on an edge in proportion.
        pixels, at_ends = sums.shape[axis] - 1, []
        for edges in spans * pixels:
            before = np.minimum(edges.astype(np.intp), pixels - 1)
            lower, upper = sums.take(before, axis), sums.take(before + 1, axis)
            at_ends.append(lower + (upper - lower) * np.expand_dims(edges - before, 1 - axis))
        sums = (at_ends[1] - at_ends[0]) / np.expand_dims((spans[1] - spans[0]) * pixels, 1 - axis)
    return sums
