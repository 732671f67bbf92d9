"""A slide's map as a page, and as GeoJSON for QuPath."""

import json
from collections.abc import Sequence

import numpy as np

from histofuse.arrays import Vector
from histofuse.cohort.names import PLAINLY_POSITIVE
from histofuse.images.slide import open_slide
from histofuse.model.answers import OK, UNCERTAIN, UNFAMILIAR, UNREADABLE
from histofuse.reports import pictures
from histofuse.reports.pages import render
from histofuse.slidemap.mapping import SlideMap

_OVERVIEW_SIDE, _LEAST_OVERVIEW_SIDE = 4096, 2000
_TILES_SHOWN = 12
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
    """A tile that was not judged is classified by its status. QuPath's origin is the corner of the scan region."""
    answers, features = mapped.answers, []
    names = [f"p_{name}" for name in mapped.classes]
    boxes = (mapped.boxes - [*mapped.bounds[:2], 0, 0]).tolist()
    rows = zip(boxes, answers.status, answers.predicted.tolist(), answers.probabilities.round(5).tolist(), strict=True)
    for (x, y, width, height), status, label, probabilities in rows:
        ring = [[x, y], [x + width, y], [x + width, y + height], [x, y + height], [x, y]]
        name, colour = (
            (mapped.classes[label], _CLASS_COLOURS[label % len(_CLASS_COLOURS)])
            if status == OK
            else (status, _STATUS_COLOURS[status])
        )
        properties = {
            "objectType": "tile",
            "classification": {"name": name, "color": colour},
            "measurements": {} if status == UNREADABLE else dict(zip(names, probabilities, strict=True)),
        }
        feature = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}, "properties": properties}
        features.append(json.dumps(feature, separators=(",", ":")))
    return _GEOJSON_START + ",\n".join(features) + "\n]}\n"


def slide_page(mapped: SlideMap, statements: Sequence[str]) -> str:
    answers, (left, top, width, height) = mapped.answers, mapped.bounds
    familiar = answers.familiar
    layers = {}
    for name, probabilities in _layers(mapped).items() if len(answers) else ():
        alpha = mapped.grid(np.where(answers.status == UNCERTAIN, 0.6, 1))
        heat = mapped.grid(np.where(familiar, 2 * probabilities - 1, np.nan))
        tiles = [
            {
                "image": mapped.tile(row),
                "box": mapped.boxes[row].tolist(),
                "probability": probabilities[row],
                "status": answers.status[row],
            }
            for row in mapped.most_suspicious(probabilities, _TILES_SHOWN)
        ]
        layers[name] = {"overlay": pictures.overlay(heat, alpha), "tiles": tiles}
    reasons, counts = np.unique(answers.reason[answers.status != OK].astype(str), return_counts=True)
    return render(
        "slide",
        slide=mapped,
        overview=pictures.jpeg(open_slide(mapped.path).thumbnail(_OVERVIEW_SIDE, _LEAST_OVERVIEW_SIDE), _OVERVIEW_SIDE),
        covered=((mapped.edges[0][-1] - left) / width, (mapped.edges[1][-1] - top) / height),
        layers=layers,
        reasons=sorted(zip(counts.tolist(), reasons.tolist(), strict=True), reverse=True)[:8],
        statements=statements,
    )


def _layers(mapped: SlideMap) -> dict[str, Vector]:
    """The probabilities that can be shown, starting with those of the positive class."""
    probabilities = mapped.answers.probabilities
    layers = dict(zip(mapped.classes, probabilities.T, strict=True))
    if mapped.has_subtypes:
        layers |= mapped.by_diagnosis(probabilities)
    elif len(layers) == 2:
        del layers[mapped.classes[0]]
    return dict(sorted(layers.items(), key=lambda layer: layer[0].casefold() not in PLAINLY_POSITIVE))
