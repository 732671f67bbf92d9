"""The format of model.json. The names here are the file's, whatever the code comes to call them.

Each table stands for one record of the code, with the same fields in the same order. To change a table, raise FORMAT,
add a migration, and add a file to tests/model/saved/.
"""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from histofuse.encoders import network
from histofuse.learning import bags, calibration, scaling, scorers
from histofuse.model import card, context, familiarity, stage, trust
from histofuse.recipe.schema import Recipe

FORMAT = 2

Array = np.ndarray
Limit = float | Literal["ignored", "few", "mixed", "wrong", "misses", "unmeasured"]

_TABLES: dict[type, type["Table"]] = {}


class Table(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True, defer_build=True, allow_inf_nan=False, extra="forbid")

    def __init_subclass__(cls, record: type | None = None) -> None:
        if record:
            _TABLES[record] = cls


class Architecture(Table, record=network.Architecture):
    library: Literal["timm", "torchvision", "transformers", "histofuse"]
    name: str
    size: int
    arguments: dict[str, Any]
    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    aliases: dict[str, str]
    outputs: int


class Network(Table, record=network.Network):
    architecture: Architecture
    layers: tuple[str, ...]
    shapes: tuple[tuple[int, int, int], ...]
    graph: bytes
    weights: bytes


class Scaling(Table, record=scaling.Scaling):
    offset: Array
    factor: Array
    mean: Array
    components: Array | None


class Kernel(Table, record=scorers.KernelScorer):
    centre: Array
    vectors: Array
    gamma: float
    coefficients: Array
    intercepts: Array


class Layers(Table, record=scorers.LayeredScorer):
    weights: list[Array]
    biases: list[Array]


class Logits(Table, record=scorers.LogitScorer):
    pass


class MeanOfTiles(Table, record=bags.MeanScorer):
    scorer: Kernel | Layers


class Normalisation(Table, record=bags.SoftNormalisation):
    centre: Array
    radius: float
    softness: float


class TopTiles(Table, record=bags.TopScorer):
    normalisation: Normalisation
    scorer: Kernel | Layers
    share: float = Field(ge=0, le=1)
    margins: Layers


class Attention(Table, record=bags.AttentionScorer):
    embedding: Layers
    gates: Layers
    attention: Array
    head: Layers


class Calibration(Table, record=calibration.Calibration):
    slope: float
    offsets: Array


class Stage(Table, record=stage.Stage):
    classes: list[int]
    networks: dict[str, Network]
    scalings: dict[str, Scaling]
    scorer: Kernel | Layers | Logits | MeanOfTiles | TopTiles | Attention
    calibration: Calibration


class SoleClass(Table, record=stage.SoleClass):
    classes: list[int]


class Trust(Table, record=trust.Trust):
    threshold: float
    error_rate: float
    limits: tuple[Limit, ...]
    patient_limits: tuple[Limit, ...]
    held_out_patients: int
    held_out_score: float | None
    held_out_recalls: tuple[float | None, ...] = ()
    sensitivity: float | None = None
    sensitivity_shown: float | None


class Neighbourhood(Table, record=familiarity.Neighbourhood):
    columns: Array
    centre: Array
    spread: Array
    references: Array
    farthest: float


class Appearance(Table, record=familiarity.Appearance):
    grey: bool
    sides: tuple[float, float]
    least_sharpness: float
    colour: Neighbourhood
    texture: Neighbourhood


class Familiarity(Table, record=familiarity.Familiarity):
    appearance: Appearance | None
    content: Neighbourhood
    usual_share: float
    most_share: float


class Context(Table, record=context.Context):
    width: float = Field(gt=0, le=5)
    own: float
    around: float
    trust: Trust


class Card(Table, record=card.Card):
    target: str
    classes: list[str]
    meanings: dict[str, str]
    prevalence: dict[str, float]
    images: dict[str, int]
    patients: int | None
    synthetic: bool
    image_shape: tuple[int, int] | None
    mpp: list[float]
    precision: str
    solver: str | None
    seed: int
    versions: dict[str, str]
    diagnoses: dict[str, str] = {}
    fingerprints: Array
    bags: str | None = None
    pooling: str | None = None


class Index(Table):
    format: int
    card: Card
    recipe: Recipe
    encoders: dict[str, Network]
    first: Stage
    second: list[Stage | SoleClass]
    trust: Trust
    familiarity: Familiarity
    context: Context | None = None


def to_tables(value: Any) -> Any:
    """Turn the code's records into nested dicts under the file's names."""
    if table := _TABLES.get(type(value)):
        value = dict(zip(table.model_fields, (getattr(value, field.name) for field in fields(value)), strict=True))
    return _each(to_tables, value)


def to_records(value: Any) -> Any:
    """Turn checked tables into the code's records."""
    for record, table in _TABLES.items():
        if type(value) is table:
            return record(*(to_records(getattr(value, name)) for name in table.model_fields))
    return _each(to_records, value)


def _each(convert: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: convert(part) for key, part in value.items()}
    return type(value)(map(convert, value)) if isinstance(value, list | tuple) else value
