"""The regions that were drawn on a slide in QuPath, from its GeoJSON."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import shapely
from shapely.geometry import shape

from histofuse.cohort.names import counted, one_spelling
from histofuse.errors import DataError

IGNORED = "*"  # QuPath ends the name of a class with this to keep it out of training
_BOUNDARY = "Region*"  # which marks where to look, and says nothing of what is inside
_EXPORT_ADVICE = "In QuPath, classify the annotations and choose File > Export objects as GeoJSON."
# As QuPath has named them since 0.3, and in 0.2. Tiles may be an imported map: a model's own answers.
_NOT_ANNOTATIONS = ("detection", "cell", "tile", "PathDetectionObject", "PathCellObject", "PathTileObject")


def areas_by_class(path: Path, size: tuple[int, int], rest: str | None) -> dict[str, Any]:
    """The area of each class. A region drawn within a larger one of another class is cut out of it.

    `size` is the scan region's width and height, and `rest` the label of what was not drawn.
    """
    try:
        shapes = list(_shapes(json.loads(path.read_bytes())))
    except OSError as error:
        raise DataError(f"cannot read the annotations {path}: {error.strerror}. Check the path.") from error
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError, shapely.errors.ShapelyError) as error:
        raise DataError(f"{path} is not valid GeoJSON ({error}). {_EXPORT_ADVICE}") from error
    classified = [(name, own) for name, own in shapes if name and own.area > 0]
    if not classified and (shapes or not rest):
        raise DataError(f"{path} has no classified region. {_EXPORT_ADVICE}")
    if rest and (unusable := sum(bool(own.length) and bool(name) != bool(own.area) for name, own in shapes)):
        raise DataError(
            f"{path} has {counted(unusable, 'outline')} with no class, or drawn as a line, whose tiles would become "
            f"'{rest}'. Make each a classified region, or delete it. The class {_BOUNDARY} marks a mere boundary."
        )
    names = one_spelling([name for name, _ in classified])
    drawn = [(name, part) for name, (_, own) in zip(names, classified, strict=True) for part in _polygons(own)]
    if not all(shapely.intersects(shapely.box(0, 0, *size), [own for _, own in classified])):
        raise DataError(f"{path} has a region outside the slide. Check that the file belongs to this slide.")
    tree = shapely.STRtree([polygon for _, polygon in drawn])
    by_class = defaultdict(list)
    for name, polygon in drawn:
        within = [drawn[index] for index in tree.query(polygon, predicate="contains")]
        islands = [inner for other, inner in within if other != name and inner.area < polygon.area]
        by_class[name].append(polygon.difference(shapely.union_all(islands)) if islands else polygon)
    return {name: shapely.union_all(polygons) for name, polygons in by_class.items()}


def _shapes(document: Any) -> Iterator[tuple[str, Any]]:
    """Each annotation's class, which may be empty, and its shape. A freehand outline often crosses itself."""
    for feature in document if isinstance(document, list) else document.get("features", [document]):
        properties = feature.get("properties") or {}
        name = _class_name(properties.get("classification"))
        kind = properties.get("objectType") or properties.get("object_type") or feature.get("id")
        if feature.get("geometry") and kind not in _NOT_ANNOTATIONS and name != _BOUNDARY:
            yield name, shapely.make_valid(shape(feature["geometry"]))


def _polygons(mended: Any) -> list[Any]:
    """Mending can leave lines and points beside the polygons."""
    return [part for part in shapely.get_parts(shapely.get_parts(mended)) if part.area > 0]


def _class_name(classification: Any) -> str:
    """QuPath writes a class as {"name": …}, and a derived one as {"names": […]}."""
    if isinstance(classification, dict):
        classification = classification.get("name") or ": ".join(classification.get("names", []))
    return str(classification or "").strip()
