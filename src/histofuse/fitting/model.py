"""Fit a model to the whole of a data set, and fill in its card."""

import numpy as np

from histofuse.cohort.duplicates import UNKNOWN
from histofuse.cohort.options import DataOptions
from histofuse.dataset.dataset import Dataset
from histofuse.extraction.profile import usual_shape
from histofuse.fitting.predictor import fit_predictor
from histofuse.method.method import Method
from histofuse.model.card import Card
from histofuse.model.model import Model
from histofuse.model.versions import versions


def train_model(method: Method, dataset: Dataset, options: DataOptions, seed: int, sensitivity: float | None) -> Model:
    cohort = dataset.cohort
    fit = fit_predictor(method, dataset, np.arange(len(cohort)), seed, sensitivity)
    first_classes = sorted(cohort.table["diagnosis"].unique()) if fit.predictor.second else cohort.classes
    scales = cohort.table["mpp"]
    card = Card(
        target=options.target,
        classes=list(cohort.classes),
        meanings=cohort.meanings,
        prevalence=dict(zip(first_classes, fit.prevalence, strict=True)),
        images={name: int((dataset.targets == label).sum()) for label, name in enumerate(cohort.classes)},
        patients=cohort.table["patient"].nunique() if dataset.by_patient else None,
        synthetic=cohort.synthetic,
        image_shape=usual_shape(dataset.image_profiles) if cohort.has_pixels else None,
        mpp=[] if scales.isna().any() else sorted(scales.unique().tolist()),
        precision=method.hardware.precision,
        solver=fit.notes.get("solver"),
        seed=seed,
        versions=versions(),
        diagnoses=cohort.diagnoses,
        fingerprints=np.setdiff1d(dataset.fingerprints, [UNKNOWN]),
        bags=(options.bag or "") if cohort.has_bags else None,
        pooling=fit.notes.get("pooling"),
    )
    return Model(fit.predictor, card, notes=dataset.notes(), unreadable=dataset.unreadable)
