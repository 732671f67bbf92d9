"""A slide's map as a page, and as GeoJSON for QuPath."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import shapely

from histofuse.arrays import Vector
from histofuse.cohort.names import PLAINLY_POSITIVE
from histofuse.images.slide import open_slide
from histofuse.model.answers import OK, UNCERTAIN, UNFAMILIAR, UNREADABLE
from histofuse.reports import pictures
from histofuse.reports.pages import render
from histofuse.slidemap.mapping import SlideMap

_OVERVIEW_SIDE, _LEAST_OVERVIEW_SIDE = 4096, 2000
_TILES_SHOWN, _REGIONS_LISTED = 12, 10
_GEOJSON_START = '{"type":"FeatureCollection","features":[\n'
_CLASS_COLOURS = [
    (33, 102, 172),
    (178, 24, 43),
    (0, 158, 115),
    (230, 159, 0),
    (123, 45, 142),
    (86, 180, 233),
    (213, 94, 0),
    (204, 121, 167),
]
_STATUS_COLOURS = {UNCERTAIN: (240, 228, 66), UNFAMILIAR: (120, 120, 120), UNREADABLE: (0, 0, 0)}


def geojson(mapped: SlideMap) -> str:
    """Give the tiles as QuPath's tile objects. Its origin is the corner of the scan region."""
    return _collection(_tile_features(mapped))


def regions_geojson(mapped: SlideMap) -> str:
    """Give the connected regions as QuPath's annotations, with their measurements."""
    colours = {name: _class_colour(int(members.argmax())) for name, members in mapped.findings.items()}
    return _collection(
        (
            shapely.geometry.mapping(shapely.transform(region.shape, lambda points: points - mapped.bounds[:2])),
            {
                "objectType": "annotation",
                "name": f"region {number}",
                "classification": {"name": _class_name(mapped, region.name), "color": colours[region.name]},
                "measurements": {"area_mm2": region.area_mm2, "diameter_mm": region.diameter_mm},
            },
        )
        for number, region in enumerate(mapped.regions, 1)
    )


def slide_page(mapped: SlideMap, statements: Sequence[str]) -> str:
    answers, layers = mapped.answers, {}
    # The picture has a pixel for each stride. The outermost cells are larger, so they repeat past the slide's edge.
    beyond = math.ceil(1 / (1 - mapped.overlap))
    for name, probabilities in _layers(mapped).items() if len(answers) else ():
        alpha = mapped.grid(np.where((answers.status == UNCERTAIN) & (not mapped.diagnosis), 0.6, 1))
        heat = mapped.grid(np.where(answers.familiar, 2 * probabilities - 1, np.nan))
        tiles = [
            {
                "image": mapped.tile(row),
                "box": mapped.boxes[row].tolist(),
                "probability": probabilities[row],
                "status": answers.status[row],
            }
            for row in mapped.most_suspicious(probabilities, _TILES_SHOWN)
        ]
        overlay = pictures.overlay(np.pad(heat, beyond, "edge"), np.pad(alpha, beyond, "edge"))
        layers[name] = {"overlay": overlay, "tiles": tiles}
    doubted = ~answers.readable if mapped.diagnosis else answers.status != OK
    reasons, counts = np.unique(answers.reason[doubted].astype(str), return_counts=True)
    regions = mapped.region_columns()
    return render(
        "slide",
        slide=mapped,
        overview=pictures.jpeg(open_slide(mapped.path).thumbnail(_OVERVIEW_SIDE, _LEAST_OVERVIEW_SIDE), _OVERVIEW_SIDE),
        spans=[_picture_span(mapped, axis, beyond) for axis in range(2)] if layers else (),
        layers=layers,
        outlines="".join(_path(region.shape) for region in mapped.regions),
        regions=[
            {name: column[row] for name, column in regions.items()}
            for row in range(min(len(mapped.regions), _REGIONS_LISTED))
        ],
        reasons=sorted(zip(counts.tolist(), reasons.tolist(), strict=True), reverse=True)[:8],
        statements=statements,
    )


def _tile_features(mapped: SlideMap) -> Iterator[tuple[Any, Any]]:
    """A tile that was not judged is classified by its status. Its polygon is its cell, so none covers another."""
    answers, (rows, columns) = mapped.answers, mapped.cells
    across, down = (edges - origin for edges, origin in zip(mapped.edges, mapped.bounds, strict=False))
    cells = np.column_stack([across[columns], down[rows], across[columns + 1], down[rows + 1]]).tolist()
    numbers = {name: column for name, column in answers.columns(mapped.classes).items() if column.dtype.kind == "f"}
    values = np.column_stack(list(numbers.values())).round(5).tolist()
    for cell, status, label, own in zip(cells, answers.status, answers.predicted.tolist(), values, strict=True):
        left, top, right, bottom = cell
        ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
        if status == OK or (mapped.diagnosis and status != UNREADABLE):
            name, colour = _class_name(mapped, mapped.classes[label]), _class_colour(label)
        else:
            name, colour = status, _STATUS_COLOURS[status]
        properties = {
            "objectType": "tile",
            "classification": {"name": name, "color": colour},
            "measurements": {} if status == UNREADABLE else dict(zip(numbers, own, strict=True)),
        }
        yield {"type": "Polygon", "coordinates": [ring]}, properties


def _collection(features: Iterator[tuple[Any, Any]]) -> str:
    lines = (
        json.dumps({"type": "Feature", "geometry": geometry, "properties": properties}, separators=(",", ":"))
        for geometry, properties in features
    )
    return _GEOJSON_START + ",\n".join(lines) + "\n]}\n"


def _class_name(mapped: SlideMap, name: str) -> str:
    return f"evidence of {name}" if mapped.diagnosis else name


def _class_colour(label: int) -> tuple[int, int, int]:
    return _CLASS_COLOURS[label % len(_CLASS_COLOURS)]


def _picture_span(mapped: SlideMap, axis: int, beyond: int) -> tuple[float, float]:
    """Give the heat map's start and length along x or y, as shares of the scan region's."""
    edges, stride, length = mapped.edges[axis], mapped.strides[axis], mapped.bounds[2 + axis]
    return (edges[1] - edges[0] - (1 + beyond) * stride) / length, (len(edges) - 1 + 2 * beyond) * stride / length


def _path(shape: Any) -> str:
    """Spell a shape's rings as an SVG path."""
    rings = (shapely.get_coordinates(ring).astype(int) for ring in shapely.get_rings(shapely.get_parts(shape)))
    return "".join("M" + " ".join(map(str, points[:-1].ravel())) + "Z" for points in rings)


def _layers(mapped: SlideMap) -> dict[str, Vector]:
    """The probabilities that can be shown, starting with those of the positive class."""
    probabilities = mapped.answers.probabilities
    layers = dict(zip(mapped.classes, probabilities.T, strict=True))
    if mapped.has_subtypes:
        layers |= mapped.by_diagnosis(probabilities)
    elif len(layers) == 2:
        del layers[mapped.classes[0]]
    return dict(sorted(layers.items(), key=lambda layer: layer[0].casefold() not in PLAINLY_POSITIVE))
