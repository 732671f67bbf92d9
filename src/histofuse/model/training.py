"""A model from the whole of a data set."""

import numpy as np

from histofuse.cohort.duplicates import UNKNOWN
from histofuse.extraction.profile import usual_shape
from histofuse.model.dataset import Dataset
from histofuse.model.fitting import fit_method
from histofuse.model.method import Method
from histofuse.model.model import Card, Model
from histofuse.model.versions import versions


def train_model(method: Method, dataset: Dataset, target: str, seed: int, sensitivity: float | None) -> Model:
    cohort = dataset.cohort
    fit = fit_method(method, dataset, np.arange(len(cohort)), seed, sensitivity)
    first_classes = sorted(cohort.table["diagnosis"].unique()) if fit.fitted.head.second else cohort.classes
    scales = cohort.table["mpp"]
    card = Card(
        target=target,
        classes=list(cohort.classes),
        meanings=cohort.meanings,
        prevalence=dict(zip(first_classes, fit.prevalence, strict=True)),
        images={name: int((dataset.targets == label).sum()) for label, name in enumerate(cohort.classes)},
        patients=cohort.table["patient"].nunique() if dataset.by_patient else None,
        synthetic=cohort.synthetic,
        image_shape=usual_shape(dataset.profiles),
        mpp=[] if scales.isna().any() else sorted(scales.unique().tolist()),
        precision=method.hardware.precision,
        solver=fit.notes.get("solver"),
        seed=seed,
        versions=versions(),
        diagnoses=cohort.diagnoses,
        fingerprints=np.setdiff1d(dataset.fingerprints, [UNKNOWN]),
    )
    return Model(fit.fitted, card, notes=dataset.notes(), unreadable=dataset.unreadable)
