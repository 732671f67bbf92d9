"""The content of results.json, and of a forecast."""

from typing import NotRequired, TypedDict, final

from histofuse.evaluation.records import EstimateRecord, ModelRecord, RunContext, Scored


class PartScores(Scored):
    each_repeat: list[float]  # image accuracy


class Measured(TypedDict):
    roc: dict[str, list[list[float]]]
    errors: list[int]
    models: list[ModelRecord]
    seconds_per_image: float
    seconds_per_model: float


class CachedRun(TypedDict):
    """One recipe under one protocol. A part is a magnification, or all of them."""

    parts: dict[str, PartScores]
    measured: Measured


class RowRecipe(TypedDict):
    recipe: str
    published_seconds: float | None


@final
class Finished(RowRecipe, Measured):
    pass


@final
class NotRun(RowRecipe):
    reason: str


class Cell(TypedDict):
    value: float | None
    text: str
    detail: str


class ScoredCell(PartScores, EstimateRecord):
    text: str
    detail: str


class RowRecord(TypedDict):
    name: str
    part: str
    images: int
    columns: dict[str, Cell | ScoredCell]  # published, protocol and patients


class TableRecord(TypedDict):
    name: str
    title: str
    rows: list[RowRecord]
    runs: dict[str, Finished | NotRun]


class ReproductionResults(RunContext):
    title: str
    protocols: dict[str, str]
    tables: list[TableRecord]


class RowForecast(TypedDict):
    """What a row would take if it were run alone. `reason` says why it cannot run."""

    table: str
    name: str
    seconds: float
    download_bytes: int
    reason: NotRequired[str]


class Forecast(TypedDict):
    """The totals count once what several rows share."""

    expected_seconds: float
    download_bytes: int
    rows: list[RowForecast]
