"""A slide as training data: its tiles, labelled as a whole or by outlines."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from histofuse.cohort.annotations import IGNORED, areas_by_class
from histofuse.errors import DataError
from histofuse.images.ref import ImageRef, Region
from histofuse.images.slide import open_slide
from histofuse.images.tiling import require_scale, tissue_tiles

LEAST_COVER = 0.5  # a tile takes the class that covers more than this share of it


def slide_tiles(
    path: str | os.PathLike[str],
    *,
    shape: tuple[int, int],
    mpp: float,
    slide_mpp: float | None = None,
    label: str | None = None,
    annotations: str | os.PathLike[str] | None = None,
) -> list[tuple[ImageRef, str]]:
    """The tissue tiles of a slide, each to be read as `shape` at `mpp` microns a pixel, with their labels.

    With `annotations`, a tile takes the class that covers most of it, and the others are left out; or, if there is
    a `label` too, those that no annotation touches take that. A slide that gives no tile is refused.
    """
    if not label and not annotations:
        raise DataError(f"{path} has neither a label nor annotations. Give it a label, or a file of outlines.")
    slide = open_slide(path, slide_mpp)
    require_scale(slide, "in the table's mpp column")
    slide.log_notes()
    areas = areas_by_class(Path(annotations), slide.bounds, label) if annotations else {}
    regions = tissue_tiles(slide, shape, mpp).regions
    if not regions:
        raise DataError(f"{path} has no tile with tissue. Check its scale, or leave the slide out.")
    labels = _labels(regions, slide.bounds[:2], areas, label)
    tiles = [(ImageRef(slide.path, region=region), name) for region, name in zip(regions, labels, strict=True) if name]
    if not tiles or (any(not name.endswith(IGNORED) for name in areas) and areas.keys().isdisjoint(labels)):
        raise DataError(
            f"no annotation in {annotations} covers half of a tissue tile of {path}. Check that the file belongs to "
            "this slide, and that its regions are larger than a tile."
        )
    return tiles


def _labels(
    regions: list[Region], origin: tuple[int, int], areas: dict[str, Any], rest: str | None
) -> list[str | None]:
    if not areas:
        return [rest] * len(regions)
    x, y, width, height = np.array([region[:4] for region in regions]).T
    left, top = x - origin[0], y - origin[1]
    tiles = shapely.box(left, top, left + width, top + height)
    tree = shapely.STRtree(tiles)
    cover = np.zeros((len(areas), len(tiles)))
    for shares, area in zip(cover, areas.values(), strict=True):
        for polygon in shapely.get_parts(area):
            shapely.prepare(polygon)
            touched = tree.query(polygon, predicate="intersects")
            inside = shapely.contains_properly(polygon, tiles[touched])
            shares[touched[inside]] = 1
            for tile in touched[~inside]:
                part = shapely.clip_by_rect(polygon, *shapely.bounds(tiles[tile]))
                shares[tile] += part.area / (width[tile] * height[tile])
    claims = cover > LEAST_COVER
    names = [None if name.endswith(IGNORED) else name for name in areas]
    return [
        names[best] if count == 1 else None if touched else rest
        for best, count, touched in zip(claims.argmax(axis=0), claims.sum(axis=0), cover.max(axis=0) > 0, strict=True)
    ]
