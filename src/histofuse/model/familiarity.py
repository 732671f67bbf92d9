"""Whether an image is like the training images, and if not, how it differs."""

from dataclasses import dataclass

import numpy as np

from histofuse.arrays import Indices, Mask, Matrix, Vector
from histofuse.extraction import profile

MOST_REFERENCES = 768
_MOST_COLUMNS = 768
_NEIGHBOURS = 3
_USUAL_SHARE = 0.98  # of training images, measured against other patients' images
_BLUR_MARGIN = 0.25
_SIZE_RATIO = 2.0


@dataclass(frozen=True)
class Neighbourhood:
    """How far from the training images a new patient's image usually lies, in some columns."""

    columns: Indices
    centre: Vector
    spread: Vector
    references: Matrix
    farthest: float

    def excess(self, rows: Matrix) -> Vector:
        """Above 1 is unfamiliar."""
        distances = _squared_distances((rows[:, self.columns] - self.centre) / self.spread, self.references)
        return _to_nearest(distances) / self.farthest


@dataclass(frozen=True)
class Familiarity:
    grey: bool  # whether grey images are usual
    sides: tuple[float, float]  # the least and greatest longer side
    least_sharpness: float
    colour: Neighbourhood
    texture: Neighbourhood
    content: Neighbourhood

    def reasons(self, profiles: Matrix, vectors: Matrix) -> list[str]:
        """For each image, the first way in which it is unfamiliar, or an empty string."""
        side = profiles[:, profile.SHAPE].max(axis=1)
        least, greatest = self.sides
        sizes = f"{least:.0f}" if least == greatest else f"{least:.0f} to {greatest:.0f}"
        other_size = (side * _SIZE_RATIO <= least) | (side >= greatest * _SIZE_RATIO)
        other_colour = self.colour.excess(_colour(profiles)) > 1
        other_grain = self.texture.excess(_texture(profiles)) > 1
        checks: dict[str, Mask] = {
            "it is blank": profile.is_blank(profiles),
            "it is grey, and the training images are in colour": profile.is_grey(profiles) & (not self.grey),
            "its colours are unlike the training images': another stain, or not tissue": other_colour,
            f"its scale may differ: the training images are {sizes} pixels long": other_size,
            "it is more blurred than the training images": profile.sharpness(profiles) < self.least_sharpness,
            "its grain is unlike the training images': noise, or another scale": other_grain,
            "its structures are unlike the training images': other tissue, or none": self.content.excess(vectors) > 1,
        }
        return list(np.select(list(checks.values()), list(checks), "").tolist())


def fit_familiarity(profiles: Matrix, vectors: Matrix, groups: Indices) -> Familiarity:
    """From at most MOST_REFERENCES training images."""
    side, sharpness = profiles[:, profile.SHAPE].max(axis=1), profile.sharpness(profiles)
    return Familiarity(
        bool(profile.is_grey(profiles).mean() > 0.05),
        (float(side.min()), float(side.max())),
        float(np.quantile(sharpness, 1 - _USUAL_SHARE) - _BLUR_MARGIN),
        _neighbourhood(_colour(profiles), groups, margin=1.15),
        _neighbourhood(_texture(profiles), groups, margin=1.5),
        _neighbourhood(vectors, groups, margin=1.05),
    )


def _colour(profiles: Matrix) -> Matrix:
    red, green, blue = profiles[:, profile.MEAN].T
    return np.column_stack([green, red - green, blue - green, np.log(profiles[:, profile.COLOUR_SPREAD] + 1)])


def _texture(profiles: Matrix) -> Matrix:
    return np.log(profiles[:, profile.DETAIL] + 0.5)


def _neighbourhood(rows: Matrix, groups: Indices, margin: float) -> Neighbourhood:
    columns = np.linspace(0, rows.shape[1] - 1, min(rows.shape[1], _MOST_COLUMNS)).round().astype(np.intp)
    rows = rows[:, columns].astype(np.float32)
    centre, spread = rows.mean(axis=0), rows.std(axis=0)
    spread = np.maximum(spread, 0.05 * spread.mean() + 1e-6)
    references = (rows - centre) / spread
    distances = _squared_distances(references, references)
    own = groups[:, None] == groups
    distances[np.eye(len(rows), dtype=bool) if own.all() else own] = np.inf
    farthest = float(np.quantile(_to_nearest(distances), _USUAL_SHARE))
    return Neighbourhood(columns, centre, spread, references, max(margin * farthest, 1e-3))


def _squared_distances(rows: Matrix, references: Matrix) -> Matrix:
    rows = rows.astype(np.float32, copy=False)
    return np.square(rows).sum(axis=1)[:, None] - 2 * rows @ references.T + np.square(references).sum(axis=1)


def _to_nearest(squared: Matrix) -> Vector:
    count = min(_NEIGHBOURS, squared.shape[1])
    nearest = np.ma.masked_invalid(np.partition(squared, count - 1, axis=1)[:, :count])
    return np.sqrt(np.maximum(nearest.mean(axis=1).filled(np.inf), 0))
