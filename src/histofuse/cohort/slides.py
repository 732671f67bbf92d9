"""A slide as training data: its tiles, labelled as a whole or by QuPath annotations."""

import json
import os
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from histofuse.errors import DataError
from histofuse.images.ref import ImageRef, Region

LEAST_COVER = 0.5  # a tile takes the class that covers more than this share of it
EXPORT_ADVICE = "In QuPath, classify the annotations and choose File > Export objects as GeoJSON."
# As QuPath has named them since 0.3, and in 0.2. Tiles may be an imported map: a model's own answers.
NOT_ANNOTATIONS = ("detection", "cell", "tile", "PathDetectionObject", "PathCellObject", "PathTileObject")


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
    from histofuse.images.slide import open_slide
    from histofuse.images.tiling import tissue_tiles

    if not label and not annotations:
        raise DataError(f"{path} has neither a label nor annotations. Give it a label, or a QuPath GeoJSON file.")
    areas = _areas_by_class(Path(annotations)) if annotations else {}
    slide = open_slide(path, slide_mpp)
    regions = tissue_tiles(slide, shape, mpp).regions
    if not regions:
        raise DataError(f"{path} has no tile with tissue. Check its scale, or leave the slide out.")
    labels = _labels(regions, slide.bounds[:2], areas, label)
    tiles = [(ImageRef(slide.path, region=region), name) for region, name in zip(regions, labels, strict=True) if name]
    if areas and areas.keys().isdisjoint(labels):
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
    import shapely

    x, y, width, height = np.array([region[:4] for region in regions]).T
    left, top = x - origin[0], y - origin[1]  # QuPath counts from the scan region's corner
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
    names = list(areas)
    return [
        names[best] if count == 1 else None if touched else rest
        for best, count, touched in zip(claims.argmax(axis=0), claims.sum(axis=0), cover.max(axis=0) > 0, strict=True)
    ]


def _areas_by_class(path: Path) -> dict[str, Any]:
    """The area of each class. A region drawn within a larger one of another class is cut out of it."""
    import shapely

    try:
        drawn = _classified_polygons(json.loads(path.read_bytes()))
    except OSError as error:
        raise DataError(f"cannot read the annotations {path}: {error.strerror}. Check the path.") from error
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError, shapely.errors.ShapelyError) as error:
        raise DataError(f"{path} is not valid GeoJSON ({error}). {EXPORT_ADVICE}") from error
    if not drawn:
        raise DataError(f"{path} has no classified region. {EXPORT_ADVICE}")
    tree = shapely.STRtree([polygon for _, polygon in drawn])
    by_class = defaultdict(list)
    for name, polygon in drawn:
        within = [drawn[index] for index in tree.query(polygon, predicate="contains")]
        islands = [inner for other, inner in within if other != name and inner.area < polygon.area]
        by_class[name].append(polygon.difference(shapely.union_all(islands)) if islands else polygon)
    return {name: shapely.union_all(polygons) for name, polygons in by_class.items()}


def _classified_polygons(document: Any) -> list[tuple[str, Any]]:
    import shapely
    from shapely.geometry import shape

    drawn = []
    for feature in document if isinstance(document, list) else document.get("features", [document]):
        properties = feature.get("properties") or {}
        name = _class_name(properties.get("classification"))
        kind = properties.get("objectType") or properties.get("object_type") or feature.get("id")
        if not name or not feature.get("geometry") or kind in NOT_ANNOTATIONS:
            continue
        # A freehand outline often crosses itself, and mending it can leave lines and points beside the polygons.
        parts = shapely.get_parts(shapely.get_parts(shapely.make_valid(shape(feature["geometry"]))))
        drawn += [(name, part) for part in parts if part.area > 0]
    return drawn


def _class_name(classification: Any) -> str:
    """QuPath writes a class as {"name": …}, and a derived one as {"names": […]}."""
    if isinstance(classification, dict):
        classification = classification.get("name") or ": ".join(classification.get("names", []))
    return str(classification or "").strip()
