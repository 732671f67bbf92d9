"""Connected groups of a grid's cells as polygons, with their areas and diameters."""

from typing import Any, NamedTuple

import cv2
import numpy as np
import shapely

from histofuse.arrays import Indices, Mask


class Outline(NamedTuple):
    """One connected region. `shape` is a shapely polygon, or several that meet at corners, in the slide's pixels."""

    name: str  # of its class
    shape: Any
    area_mm2: float
    diameter_mm: float  # between its two farthest points
    tiles: int


def connected_outlines(name: str, marked: Mask, edges: tuple[Indices, Indices], mpp: float) -> list[Outline]:
    """Join the marked cells that share a side or a corner. `edges` are those of the grid's columns and rows."""
    if not marked.any():
        return []
    labels = cv2.connectedComponents(marked.view(np.uint8), connectivity=8)[1]
    # A box for each run along a row leaves far fewer to unite than one for each cell.
    rows, changes = np.nonzero(np.diff(marked, axis=1, prepend=False, append=False))
    rows, starts, ends = rows[::2], changes[::2], changes[1::2]
    boxes = shapely.box(edges[0][starts], edges[1][rows], edges[0][ends], edges[1][rows + 1])
    owners = labels[rows, starts]
    order, outlines = np.argsort(owners, kind="stable"), []
    for runs in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1):
        shape = shapely.union_all(boxes[runs]).simplify(0)
        corners = shapely.get_coordinates(shape.convex_hull)
        longest = float(np.linalg.norm(corners[:, None] - corners, axis=2).max())
        tiles = int((ends[runs] - starts[runs]).sum())
        outlines.append(Outline(name, shape, shape.area * (mpp / 1000) ** 2, longest * mpp / 1000, tiles))
    return outlines
