"""The content of metrics.json. A score that cannot be estimated is None."""

from typing import Any, TypedDict

from histofuse.dataset.records import DataFacts
from histofuse.learning.notes import FitNotes
from histofuse.metrics.intervals import Estimate


class EstimateRecord(TypedDict):
    value: float | None
    low: float | None
    high: float | None


def estimate_record(estimate: Estimate) -> EstimateRecord:
    return {"value": estimate.value, "low": estimate.low, "high": estimate.high}


class ClassScores(TypedDict):
    patients: int
    scores: dict[str, EstimateRecord]


class Scored(ClassScores):
    confusion: list[list[int]]


class ScoredImages(Scored):
    images: int


class FoldScores(ScoredImages):
    repeat: int
    fold: int
    shared_patients: int
    shared_images: int


class ByFold(TypedDict):
    folds: list[FoldScores]
    mean: dict[str, float | None]
    deviation: dict[str, float | None]


class PatientRecord(TypedDict):
    patient: str
    labels: list[str]
    images: int
    score: float
    diagnosis: str | None


class ByPatient(TypedDict):
    patients: list[PatientRecord]
    diagnosis: Scored | None


class SlideRecord(TypedDict):
    slide: str
    positive: bool
    peak: float


class BySlide(TypedDict):
    """How well the peak of a slide's tiles tells the slides that hold a finding."""

    slides: list[SlideRecord]
    auc: EstimateRecord


class StatusRecord(TypedDict):
    share: float
    image_accuracy: EstimateRecord


class Stressed(Scored):
    change: dict[str, EstimateRecord]
    unfamiliar: float


class ModelRecord(FitNotes):
    repeat: int
    fold: int
    magnification: str
    prevalence: list[float]
    context: dict[str, float] | None
    threshold: float
    error_rate: float
    error_rate_reached: bool  # by any class
    least_confidence: list[float | None]  # for `ok`, of each class
    held_out_patients: int
    held_out_score: float | None
    held_out_recalls: list[float | None]
    sensitivity: float | None
    promise: str


class SplitRecord(TypedDict):
    split: str
    folds: int
    repeats: int
    seed: int
    files: list[str]
    test_share: float
    by: str | None
    description: str
    by_magnification: bool
    test: str | None
    shared_patients: int
    shared_images: int


class RunRecord(TypedDict):
    device: str
    precision: str
    from_cache: int
    versions: dict[str, str]


class RunContext(TypedDict):
    warnings: list[str]
    notes: list[str]
    data: DataFacts
    split: SplitRecord
    run: RunRecord


class Concluded(RunContext):
    summary: str
    verdict: str
    baselines: dict[str, Scored | None]


class EvaluationMetrics(Concluded):
    overall: ScoredImages
    ahead_of_colour: EstimateRecord | None
    without_context: Scored | None
    by_class: dict[str, ClassScores]
    by_fold: ByFold
    by_magnification: dict[str, ScoredImages]
    by_patient: ByPatient | None
    by_slide: BySlide | None
    by_status: dict[str, StatusRecord]
    ok_by_answer: dict[str, StatusRecord]
    stress: dict[str, Stressed]
    models: list[ModelRecord]
    recipe: dict[str, Any]  # every setting, as in a recipe file
    networks: dict[str, str]


class Ranked(Scored):
    name: str
    against_best: dict[str, EstimateRecord]
    gap: str
    ahead_of_colour: EstimateRecord
    milliseconds_per_image: float | None
    recipe: dict[str, Any]


class Nested(Scored):
    chosen: dict[str, int]


class ComparisonMetrics(Concluded):
    ranking: list[Ranked]
    nested: Nested | None
    nested_summary: str
