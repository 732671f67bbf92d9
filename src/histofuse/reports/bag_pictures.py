"""A bag on a page: the map of its tiles' evidence, and the most telling of them."""

from typing import NamedTuple

import numpy as np

from histofuse.arrays import Vector
from histofuse.cohort.bags import Tiles
from histofuse.images.ref import ImageRef
from histofuse.reports import pictures

_TILES_SHOWN = 4
_MOST_CELLS = 400  # along a side


class BagPicture(NamedTuple):
    map: str
    placed: bool  # false where the tiles have no places, and are drawn in order of their evidence
    telling: list[tuple[str, ImageRef | None, float]]


def bag_picture(tiles: Tiles, evidence: Vector) -> BagPicture:
    order, places = np.argsort(-evidence, kind="stable"), tiles.places
    if placed := bool(places.known.all()) and len(set(places.slide)) == 1:
        cell = np.nanmax([places.side[0], np.ptp(places.x) / _MOST_CELLS, np.ptp(places.y) / _MOST_CELLS, 1e-9])
        rows, columns = (np.rint((along - along.min()) / cell).astype(int) for along in (places.y, places.x))
    else:
        rows, columns = np.divmod(np.argsort(order), int(np.ceil(np.sqrt(len(order)))))
    grid = np.full((rows.max() + 1, columns.max() + 1), -np.inf)
    np.maximum.at(grid, (rows, columns), 2 * evidence - 1)
    telling = [
        (tiles.names[row], tiles.images[row] if tiles.images else None, evidence[row]) for row in order[:_TILES_SHOWN]
    ]
    return BagPicture(pictures.overlay(grid, np.isfinite(grid)), placed, telling)
