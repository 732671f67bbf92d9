"""What a model records of its training."""

from dataclasses import dataclass, field

from histofuse.arrays import Indices
from histofuse.cohort.polarity import positive_classes


@dataclass(frozen=True)
class Card:
    """Facts about the training run. It names no patient and no file."""

    target: str  # diagnosis or subtype
    classes: list[str]
    meanings: dict[str, str]
    prevalence: dict[str, float]  # that the probabilities assume
    images: dict[str, int]
    patients: int | None  # None if patients were ignored
    synthetic: bool
    image_shape: tuple[int, int] | None  # None where there were only features
    mpp: list[float]  # every scale among the images; empty if any is unknown
    precision: str
    solver: str | None
    seed: int
    versions: dict[str, str]
    diagnoses: dict[str, str]  # of each subtype, if each has one
    fingerprints: Indices = field(repr=False, compare=False)  # hashes of the training images
    bags: str | None = None  # in a model of bags: the column that made them, or empty for slides and feature files
    pooling: str | None = None  # how a bag's tiles are joined

    @property
    def positive(self) -> list[str]:
        """The classes that count as the finding; empty where that is unknown."""
        return positive_classes(self.classes, self.diagnoses)
