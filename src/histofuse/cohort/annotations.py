"""The area of each class, from the outlines that were drawn on a slide."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import shapely

from histofuse.cohort.names import counted, one_spelling
from histofuse.cohort.outline_files import ADVICE, read_outlines
from histofuse.errors import DataError

IGNORED = "*"  # QuPath ends the name of a class with this to keep it out of training
_BOUNDARY = "Region*"  # which marks where to look, and says nothing of what is inside


def areas_by_class(
    path: Path, bounds: tuple[int, int, int, int], rest: str | None, unnamed: str = ""
) -> dict[str, Any]:
    """The area of each class. A region drawn within a larger one of another class is cut out of it.

    Areas count from the corner of the scan region `bounds`. `rest` is the slide's label, if it has one. Where no
    outline has a class, they all take `unnamed`.
    """
    shapes = [(name, own) for name, own in read_outlines(path, bounds[:2]) if name != _BOUNDARY]
    if not any(name for name, _ in shapes):
        shapes = [(unnamed, own) for _, own in shapes]
    classified = [(name, own) for name, own in shapes if name and own.area > 0]
    if not classified and (shapes or not rest):
        raise DataError(f"{path} has no classified region. {ADVICE}")
    if rest and (unusable := sum(bool(own.length) and bool(name) != bool(own.area) for name, own in shapes)):
        raise DataError(
            f"{path} has {counted(unusable, 'outline')} with no class, or drawn as a line, whose tiles would count as "
            f"not drawn. Make each a classified region, or delete it. The class {_BOUNDARY} marks a mere boundary."
        )
    names = one_spelling([name for name, _ in classified])
    drawn = [(name, part) for name, (_, own) in zip(names, classified, strict=True) for part in _polygons(own)]
    if not all(shapely.intersects(shapely.box(0, 0, *bounds[2:]), [own for _, own in classified])):
        raise DataError(f"{path} has a region outside the slide. Check that the file belongs to this slide.")
    tree = shapely.STRtree([polygon for _, polygon in drawn])
    by_class = defaultdict(list)
    for name, polygon in drawn:
        within = [drawn[index] for index in tree.query(polygon, predicate="contains")]
        islands = [inner for other, inner in within if other != name and inner.area < polygon.area]
        by_class[name].append(polygon.difference(shapely.union_all(islands)) if islands else polygon)
    return {name: shapely.union_all(polygons) for name, polygons in by_class.items()}


def _polygons(mended: Any) -> list[Any]:
    """Mending can leave lines and points beside the polygons."""
    return [part for part in shapely.get_parts(shapely.get_parts(mended)) if part.area > 0]
