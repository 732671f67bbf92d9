"""Whether an image is like the training images, and if not, how it differs."""

from dataclasses import dataclass

import numpy as np

from histofuse.arrays import Indices, Mask, Matrix, Vector
from histofuse.extraction import profile
from histofuse.model.answers import UNFAMILIAR, Answers

_NEIGHBOURS = 3
_SIZE_RATIO = 2.0
BLANK = "it is blank"
_OTHER_CONTENT = "its structures are unlike the training images': other tissue, or none"
_STRAYS = 5  # so many unfamiliar images say nothing of the others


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
        distances = squared_distances((rows[:, self.columns] - self.centre) / self.spread, self.references)
        if ignored is not None:
            distances[ignored] = np.inf
        return to_nearest(distances) / self.farthest


@dataclass(frozen=True)
class Appearance:
    """What the training images' pixels were like."""

    grey: bool  # whether grey images are usual
    sides: tuple[float, float]  # the least and greatest longer side
    least_sharpness: float
    colour: Neighbourhood
    texture: Neighbourhood

    def checks(self, profiles: Matrix, ignored: Mask | None) -> dict[str, Mask]:
        side = profiles[:, profile.SHAPE].max(axis=1)
        least, greatest = self.sides
        sizes = f"{least:.0f}" if least == greatest else f"{least:.0f} to {greatest:.0f}"
        other_size = (side * _SIZE_RATIO <= least) | (side >= greatest * _SIZE_RATIO)
        other_colour = self.colour.excess(colour_of(profiles), ignored) > 1
        other_grain = self.texture.excess(texture_of(profiles), ignored) > 1
        return {
            BLANK: profile.is_blank(profiles),
            "it is grey, and the training images are in colour": profile.is_grey(profiles) & (not self.grey),
            "its colours are unlike the training images': another stain, or not tissue": other_colour,
            f"its scale may differ: the training images are {sizes} pixels long": other_size,
            "it is more blurred than the training images": profile.sharpness(profiles) < self.least_sharpness,
            "its grain is unlike the training images': noise, or another scale": other_grain,
        }

    def holds(self, profiles: Matrix) -> Mask:
        """Mark the images that are among the references."""
        near = self.colour, self.texture
        rows = np.hstack(
            [(of(profiles) - own.centre) / own.spread for of, own in zip((colour_of, texture_of), near, strict=True)]
        )
        references = np.hstack([own.references for own in near])
        return np.array([np.abs(references - row).max(axis=1).min() < 1e-3 for row in rows])


@dataclass(frozen=True)
class Familiarity:
    """A bag is judged by the mean of its tiles."""

    appearance: Appearance | None  # None where training had features and no pixels
    content: Neighbourhood
    usual_share: float  # of held-out patients' tissue that was unfamiliar
    most_share: float  # that a run may have

    def reasons(self, profiles: Matrix | None, vectors: Matrix, ignored: Mask | None = None) -> Vector:
        """Give each image the first way in which it is unfamiliar, or an empty string."""
        checks = self.appearance.checks(profiles, ignored) if self.appearance and profiles is not None else {}
        checks[_OTHER_CONTENT] = self.content.excess(vectors, ignored) > 1
        return np.select(list(checks.values()), list(checks), "").astype(object)

    def shifts(self, answers: Answers, patients: Indices | None = None) -> Vector:
        """Say why each image is in doubt for its company: too much of the run, or of its patient, is unfamiliar.

        What passes as familiar among such images is likely to come from the same other laboratory or tissue.
        """
        tissue = answers.readable & (answers.reason != BLANK)
        strange, reasons = tissue & (answers.status == UNFAMILIAR), np.full(len(answers), "", object)
        for whose, groups in (("its patient's", patients), ("this run's", np.zeros(len(answers), np.intp))):
            if groups is not None:
                unfamiliar, images = np.bincount(groups, strange), np.bincount(groups, tissue)
                shifted = (unfamiliar > _STRAYS) & (least_share(unfamiliar, images) > self.most_share)
                texts = np.full(len(shifted), "", object)
                texts[shifted] = [
                    f"{share:.0%} of {whose} tissue is unfamiliar, against {self.usual_share:.0%} for held-out patients"
                    for share in unfamiliar[shifted] / images[shifted]
                ]
                reasons = np.where(shifted[groups], texts[groups], reasons)
        return reasons


def least_share(count: Vector, total: Vector, z: float = 1.645) -> Vector:
    """Bound a share from below, by its Wilson score at 95%, so that a handful of images shows little."""
    return (count + z**2 / 2 - z * np.sqrt(count * (1 - count / np.maximum(total, 1)) + z**2 / 4)) / (total + z**2)


def colour_of(profiles: Matrix) -> Matrix:
    red, green, blue = profiles[:, profile.MEAN].T
    return np.column_stack([green, red - green, blue - green, np.log(profiles[:, profile.COLOUR_SPREAD] + 1)])


def texture_of(profiles: Matrix) -> Matrix:
    return np.log(profiles[:, profile.DETAIL] + 0.5)


def squared_distances(rows: Matrix, references: Matrix) -> Matrix:
    rows = rows.astype(np.float32, copy=False)
    return np.square(rows).sum(axis=1)[:, None] - 2 * rows @ references.T + np.square(references).sum(axis=1)


def to_nearest(squared: Matrix) -> Vector:
    count = min(_NEIGHBOURS, squared.shape[1])
    nearest = np.ma.masked_invalid(np.partition(squared, count - 1, axis=1)[:, :count])
    return np.sqrt(np.maximum(nearest.mean(axis=1).filled(np.inf), 0))
