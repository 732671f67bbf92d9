"""Learn what images are usual, and how far from them a new patient's may lie."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from histofuse.arrays import Indices, Matrix
from histofuse.dataset.dataset import Dataset
from histofuse.extraction import profile
from histofuse.method.method import Method
from histofuse.model.familiarity import (
    BLANK,
    Appearance,
    Familiarity,
    Neighbourhood,
    colour_of,
    least_share,
    squared_distances,
    texture_of,
    to_nearest,
)
from histofuse.model.stage import Stage

_MOST_REFERENCES = 768
_MOST_COLUMNS = 768
_USUAL_SHARE = 0.98  # of training images, measured against other patients' images
_BLUR_MARGIN = 0.25
_TOLERATED = 0.1, 0.4  # the limit on a run's unfamiliar share stays in this range, whatever one odd patient had
_MOST_CHECKED = 3000  # training images whose familiarity is measured


def fit_familiarity(method: Method, dataset: Dataset, rows: Indices, stage: Stage, seed: int) -> Familiarity:
    blocks = stage.embedding_blocks(method)

    def described(rows: Indices) -> tuple[Matrix | None, Matrix, Indices]:
        profiles = dataset.profiles[rows] if dataset.cohort.has_pixels else None
        return profiles, stage.scaled(dataset.extract_named(blocks, rows)), dataset.groups[rows]

    def sample(most: int) -> Indices:
        return np.sort(np.random.default_rng(seed).choice(rows, most, replace=False)) if len(rows) > most else rows

    references = described(sample(_MOST_REFERENCES))
    familiarity = _from_references(*references)
    if len(rows) <= _MOST_REFERENCES:
        return _with_shares(familiarity, [references], references[2])
    checked = sample(_MOST_CHECKED)
    pieces = np.array_split(checked, len(checked) // _MOST_REFERENCES)
    return _with_shares(familiarity, map(described, pieces), references[2])


def _from_references(profiles: Matrix | None, vectors: Matrix, groups: Indices) -> Familiarity:
    appearance = None if profiles is None else _appearance(profiles, groups)
    return Familiarity(appearance, _neighbourhood(vectors, groups, margin=1.05), 1 - _USUAL_SHARE, _TOLERATED[1])


def _appearance(profiles: Matrix, groups: Indices) -> Appearance:
    side, sharpness = profiles[:, profile.SHAPE].max(axis=1), profile.sharpness(profiles)
    return Appearance(
        bool(profile.is_grey(profiles).mean() > 0.05),
        (float(side.min()), float(side.max())),
        float(np.quantile(sharpness, 1 - _USUAL_SHARE) - _BLUR_MARGIN),
        _neighbourhood(colour_of(profiles), groups, margin=1.15),
        _neighbourhood(texture_of(profiles), groups, margin=1.5),
    )


def _with_shares(
    familiarity: Familiarity, pieces: Iterable[tuple[Matrix | None, Matrix, Indices]], reference_groups: Indices
) -> Familiarity:
    """Measure how much of each training patient is unfamiliar to the others, from (profiles, vectors, groups)."""
    parts = [
        (familiarity.reasons(profiles, vectors, groups[:, None] == reference_groups), groups)
        for profiles, vectors, groups in pieces
    ]
    reasons, groups = map(np.concatenate, zip(*parts, strict=True))
    tissue = reasons != BLANK
    unfamiliar, images = np.bincount(groups, tissue & (reasons != "")), np.bincount(groups, tissue)
    most = np.clip(least_share(unfamiliar, images).max(), *_TOLERATED)
    return replace(familiarity, usual_share=float(unfamiliar.sum() / max(images.sum(), 1)), most_share=float(most))


def _neighbourhood(rows: Matrix, groups: Indices, margin: float) -> Neighbourhood:
    columns = np.linspace(0, rows.shape[1] - 1, min(rows.shape[1], _MOST_COLUMNS)).round().astype(np.intp)
    rows = rows[:, columns].astype(np.float32)
    centre, spread = rows.mean(axis=0), rows.std(axis=0)
    spread = np.maximum(spread, 0.05 * spread.mean() + 1e-6)
    references = (rows - centre) / spread
    distances = squared_distances(references, references)
    own = groups[:, None] == groups
    distances[np.eye(len(rows), dtype=bool) if own.all() else own] = np.inf
    farthest = float(np.quantile(to_nearest(distances), _USUAL_SHARE))
    return Neighbourhood(columns, centre, spread, references, max(margin * farthest, 1e-3))
