"""A slide as training data: its tiles, labelled as a whole or by outlines."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from histofuse.cohort.annotations import IGNORED, areas_by_class
from histofuse.errors import DataError
from histofuse.images.ref import ImageRef, Region
from histofuse.images.slide import open_slide
from histofuse.images.tiling import require_scale, tissue_tiles

LEAST_COVER = 0.5  # a tile takes the class that covers more than this share of it


UNTOUCHED = ""


class SlideTiles(NamedTuple):
    """A slide's tissue tiles. Each has the class that covers most of it, UNTOUCHED, or None if it lies on a border."""

    images: list[ImageRef]
    classes: list[str | None]
    outlined: list[str]  # the classes that were drawn


def slide_tiles(path: str | os.PathLike[str], *, label: str | None = None, **how: Any) -> list[tuple[ImageRef, str]]:
    """Cut one slide as `cut_slide` does, and label its tiles. Those that no outline touches take `label`."""
    cut = cut_slide(path, label=label, **how)
    labels = [label if name == UNTOUCHED else name for name in cut.classes]
    return [(image, name) for image, name in zip(cut.images, labels, strict=True) if name]


def cut_slide(
    path: str | os.PathLike[str],
    *,
    shape: tuple[int, int],
    mpp: float,
    slide_mpp: float | None = None,
    label: str | None = None,
    annotations: str | os.PathLike[str] | None = None,
    finding: bool = False,
) -> SlideTiles:
    """Cut a slide into tissue tiles, each to be read as `shape` at `mpp` microns a pixel.

    With `finding`, the label is the slide's diagnosis: outlines need no class, and may be smaller than a tile.
    """
    if not label and not annotations:
        raise DataError(f"{path} has neither a label nor annotations. Give it a label, or a file of outlines.")
    slide = open_slide(path, slide_mpp)
    require_scale(slide, "in the table's mpp column")
    slide.log_notes()
    areas = areas_by_class(Path(annotations), slide.bounds, label, (label or "") * finding) if annotations else {}
    regions = tissue_tiles(slide, shape, mpp).regions
    if not regions:
        raise DataError(f"{path} has no tile with tissue. Check its scale, or leave the slide out.")
    classes, touched = _classes(regions, slide.bounds[:2], areas)
    outlined = [name for name in areas if not name.endswith(IGNORED)]
    if (outlined and not any(classes) and not (finding and touched)) or not (label or outlined):
        raise DataError(
            f"no annotation in {annotations} covers half of a tissue tile of {path}. Check that the file belongs to "
            "this slide, and that its regions are larger than a tile."
        )
    return SlideTiles([ImageRef(slide.path, region=region) for region in regions], classes, outlined)


def _classes(regions: list[Region], origin: tuple[int, int], areas: dict[str, Any]) -> tuple[list[str | None], bool]:
    """Give each tile's class, and whether any outline touches a tile."""
    if not areas:
        return [UNTOUCHED] * len(regions), False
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
        names[best] if count == 1 else None if touched else UNTOUCHED
        for best, count, touched in zip(claims.argmax(axis=0), claims.sum(axis=0), cover.max(axis=0) > 0, strict=True)
    ], bool(cover.any())
