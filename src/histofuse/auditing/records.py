"""The content of audit.json. In a cohort of bags, counts of `images` are of slides, and listed images are tiles."""

from typing import NotRequired, TypedDict

from histofuse.dataset.records import DataFacts
from histofuse.evaluation.records import EstimateRecord


class Finding(TypedDict):
    check: str
    fault: bool  # whether it would spoil a result
    text: str


class ListedImage(TypedDict):
    row: int  # in `Audit.images`
    path: str
    patient: str
    label: str


class Family(TypedDict):
    exact: bool
    crosses: list[str]
    splits: list[int]  # those that part it
    images: list[ListedImage]


class GivenSplit(TypedDict):
    split: int
    train: int
    test: int
    patients: list[str]  # on both sides
    identical_images: int


class Size(TypedDict):
    width: int
    height: int
    images: int  # or tiles
    labels: list[str]
    patients: list[str]
    example: str


class ClassCount(TypedDict):
    images: int
    patients: int | None


class Balance(TypedDict):
    """The images of each class: in all, and for each magnification, patient and site."""

    classes: dict[str, ClassCount]
    by_magnification: dict[str, dict[str, int]]
    by_patient: dict[str, dict[str, int]]
    by_site: dict[str, dict[str, int]]


class Shortcuts(TypedDict):
    """Balanced accuracies on held-out folds. None where the data has no such clue."""

    split: str
    chance: float
    colour: EstimateRecord | None
    size: EstimateRecord | None  # from an image's width and height, or a bag's number of tiles
    site: EstimateRecord | None
    patient_split: NotRequired[EstimateRecord]
    image_split: NotRequired[EstimateRecord]
    inflation: EstimateRecord | None


class Checks(TypedDict):
    warnings: list[str]
    notes: list[str]
    data: DataFacts
    part: str  # what is searched for copies: an image, a tile, a feature file or a row
    site_column: str
    duplicates: list[Family]
    splits: list[GivenSplit]
    blank: list[ListedImage]
    blurred: list[ListedImage]
    sizes: list[Size]  # empty where there are no pixels
    balance: Balance
    shortcuts: Shortcuts | None
    versions: dict[str, str]


class AuditFacts(Checks):
    findings: list[Finding]
