"""Whether an image is like the training images, and if not, how it differs."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from histofuse.arrays import Indices, Mask, Matrix, Vector
from histofuse.extraction import profile
from histofuse.model.answers import UNFAMILIAR, Answers

MOST_REFERENCES = 768
_MOST_COLUMNS = 768
_NEIGHBOURS = 3
_USUAL_SHARE = 0.98  # of training images, measured against other patients' images
_BLUR_MARGIN = 0.25
_SIZE_RATIO = 2.0
_BLANK = "it is blank"
_STRAYS = 5  # so many unfamiliar images say nothing of the others
_TOLERATED = 0.1, 0.4  # the limit on a run's unfamiliar share stays in this range, whatever one odd patient had


@dataclass(frozen=True)
class Neighbourhood:
    """How far from the training images a new patient's image usually lies, in some columns."""

    columns: Indices
    centre: Vector
    spread: Vector
    references: Matrix
    farthest: float

    def excess(self, rows: Matrix, ignored: Mask | None = None) -> Vector:
        """Measure each row's distance, as a share of the limit. `ignored` is (rows, references)."""
        distances = _squared_distances((rows[:, self.columns] - self.centre) / self.spread, self.references)
        if ignored is not None:
            distances[ignored] = np.inf
        return _to_nearest(distances) / self.farthest


@dataclass(frozen=True)
class Familiarity:
    grey: bool  # whether grey images are usual
    sides: tuple[float, float]  # the least and greatest longer side
    least_sharpness: float
    colour: Neighbourhood
    texture: Neighbourhood
    content: Neighbourhood
    usual_share: float = 1 - _USUAL_SHARE  # of held-out patients' tissue that was unfamiliar
    most_share: float = _TOLERATED[1]  # that a run may have

    def reasons(self, profiles: Matrix, vectors: Matrix, ignored: Mask | None = None) -> Vector:
        """For each image, the first way in which it is unfamiliar, or an empty string."""
        side = profiles[:, profile.SHAPE].max(axis=1)
        least, greatest = self.sides
        sizes = f"{least:.0f}" if least == greatest else f"{least:.0f} to {greatest:.0f}"
        other_size = (side * _SIZE_RATIO <= least) | (side >= greatest * _SIZE_RATIO)
        other_colour = self.colour.excess(_colour(profiles), ignored) > 1
        other_grain = self.texture.excess(_texture(profiles), ignored) > 1
        other_content = self.content.excess(vectors, ignored) > 1
        checks: dict[str, Mask] = {
            _BLANK: profile.is_blank(profiles),
            "it is grey, and the training images are in colour": profile.is_grey(profiles) & (not self.grey),
            "its colours are unlike the training images': another stain, or not tissue": other_colour,
            f"its scale may differ: the training images are {sizes} pixels long": other_size,
            "it is more blurred than the training images": profile.sharpness(profiles) < self.least_sharpness,
            "its grain is unlike the training images': noise, or another scale": other_grain,
            "its structures are unlike the training images': other tissue, or none": other_content,
        }
        return np.select(list(checks.values()), list(checks), "").astype(object)

    def holds(self, profiles: Matrix) -> Mask:
        """Mark the images that are among the references."""
        near = self.colour, self.texture
        rows = np.hstack(
            [(of(profiles) - own.centre) / own.spread for of, own in zip((_colour, _texture), near, strict=True)]
        )
        references = np.hstack([own.references for own in near])
        return np.array([np.abs(references - row).max(axis=1).min() < 1e-3 for row in rows])

    def shifts(self, answers: Answers, patients: Indices | None = None) -> Vector:
        """Say why each image is in doubt for its company: too much of the run, or of its patient, is unfamiliar.

        What passes as familiar among such images is likely to come from the same other laboratory or tissue.
        """
        tissue = answers.readable & (answers.reason != _BLANK)
        strange, reasons = tissue & (answers.status == UNFAMILIAR), np.full(len(answers), "", object)
        for whose, groups in (("its patient's", patients), ("this run's", np.zeros(len(answers), np.intp))):
            if groups is not None:
                unfamiliar, images = np.bincount(groups, strange), np.bincount(groups, tissue)
                shifted = (unfamiliar > _STRAYS) & (_least_share(unfamiliar, images) > self.most_share)
                texts = np.full(len(shifted), "", object)
                texts[shifted] = [
                    f"{share:.0%} of {whose} tissue is unfamiliar, against {self.usual_share:.0%} for held-out patients"
                    for share in unfamiliar[shifted] / images[shifted]
                ]
                reasons = np.where(shifted[groups], texts[groups], reasons)
        return reasons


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


def with_shares(
    familiarity: Familiarity, pieces: Iterable[tuple[Matrix, Matrix, Indices]], reference_groups: Indices
) -> Familiarity:
    """Measure how much of each training patient is unfamiliar to the others, from (profiles, vectors, groups)."""
    parts = [
        (familiarity.reasons(profiles, vectors, groups[:, None] == reference_groups), groups)
        for profiles, vectors, groups in pieces
    ]
    reasons, groups = map(np.concatenate, zip(*parts, strict=True))
    tissue = reasons != _BLANK
    unfamiliar, images = np.bincount(groups, tissue & (reasons != "")), np.bincount(groups, tissue)
    most = np.clip(_least_share(unfamiliar, images).max(), *_TOLERATED)
    return replace(familiarity, usual_share=float(unfamiliar.sum() / max(images.sum(), 1)), most_share=float(most))


def _least_share(count: Vector, total: Vector, z: float = 1.645) -> Vector:
    """Bound a share from below, by its Wilson score at 95%, so that a handful of images shows little."""
    return (count + z**2 / 2 - z * np.sqrt(count * (1 - count / np.maximum(total, 1)) + z**2 / 4)) / (total + z**2)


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
