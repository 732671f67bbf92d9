"""Which images must stay together, and what two sets of images share."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from histofuse.arrays import Indices, Matrix, Vector
from histofuse.cohort.cohort import Cohort
from histofuse.cohort.duplicates import UNKNOWN
from histofuse.cohort.labels import relabelled_like
from histofuse.cohort.layouts import breakhis, pcam
from histofuse.cohort.names import file_name, folded, perhaps_one_patient
from histofuse.cohort.options import is_one_scale
from histofuse.errors import OptionError, SplitError, suggestion
from histofuse.images.ref import ImageRef

_UNIT_COLUMNS = {"patient": "patient", "specimen": "specimen", "image": "path"}
_PATIENT_SOURCES = {
    "pcam": [f"put {pcam.SLIDES_FILE} (columns id and wsi) beside {pcam.LABELS_FILE}"],
    "pcam-hdf5": ["put each part's _meta.csv beside its .h5 files", "or follow the data's own split: --split official"],
}
_USUAL_SOURCES = [
    "arrange the images as class/patient/image",
    'or give a table with a patient column (--column patient="Case ID" names another)',
    "or take them from the file names: --patient-pattern REGEX",
]


def require_patients(cohort: Cohort) -> None:
    """Refuse a cohort with no patient ids and no --group, with the ways to give them."""
    if not cohort.has_patients and not cohort.group:
        ways = "".join(f"  {way}\n" for way in _PATIENT_SOURCES.get(cohort.layout, _USUAL_SOURCES))
        raise SplitError(
            f"{cohort.name} has no patient ids, so one patient's images could be both learned and tested. "
            f"To give them:\n{ways}Or pass --split image, whose scores will be too high for new patients."
        )


def linked_groups(cohort: Cohort, pictures: Vector | None, *, by: str = "patient") -> Indices:
    """A group for each image, shared by one patient's (or specimen's) images and by copies.

    By patient, the images that share a value of the cohort's --group column are linked too.
    `pictures` has an integer for each image, equal for copies.
    The groups are numbered from 0 in the order of their names, so the order of the rows does not matter.
    """
    if by not in _UNIT_COLUMNS:
        raise OptionError(f"cannot group by '{by}'. {suggestion(by, _UNIT_COLUMNS)}")
    if by != "image":
        require_patients(cohort)
    units, names = pd.factorize(cohort.table[_UNIT_COLUMNS[by] if cohort.has_patients else "path"], sort=True)
    if by == "patient" and cohort.has_patients:
        people, names = pd.factorize(names.map(perhaps_one_patient))
        units = people[units]
    links = [] if pictures is None else [pictures]
    if by == "patient" and cohort.group:
        sites = cohort.table["group"]
        links.append(np.where(sites == "", UNKNOWN, UNKNOWN + 1 + pd.factorize(sites)[0]))
    if not links:
        return np.asarray(units, dtype=np.intp)
    return np.asarray(components(len(names), units[np.vstack(list(map(identical_pairs, links)))])[units])


def identical_pairs(pictures: Vector) -> Indices:
    """(pairs, 2) rows: each image whose picture is known, and the first that has the same."""
    known = np.flatnonzero(pictures != UNKNOWN)
    _, first, picture = np.unique(pictures[known], return_index=True, return_inverse=True)
    return np.column_stack([known, known[first][picture]])


def components(count: int, pairs: Indices) -> Indices:
    """A number from 0 for each of `count` things, equal for those that a chain of `pairs` connects."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(pairs)), pairs.T), shape=(count, count))
    return np.asarray(connected_components(links, directed=False)[1], dtype=np.intp)


def shared_patients(cohort: Cohort, train: Indices, test: Indices) -> list[str]:
    """The test patients who are, or may be, training patients too."""
    trained, tested = (cohort.table["patient"].iloc[rows].unique().tolist() for rows in (train, test))
    people = set(map(perhaps_one_patient, trained))
    return sorted(patient for patient in tested if patient and perhaps_one_patient(patient) in people)


def shared_groups(cohort: Cohort, train: Indices, test: Indices) -> list[str]:
    """List the values of the --group column that are on both sides."""
    if not cohort.group:
        return []
    trained, tested = (cohort.table["group"].iloc[rows].unique().tolist() for rows in (train, test))
    known = set(map(folded, trained))
    return sorted(name for name in tested if name and folded(name) in known)


def overlap(cohort: Cohort, train: Indices, test: Indices, pictures: Vector | None = None) -> tuple[int, int]:
    """How many patients are on both sides, and how many test images have a copy in training."""
    shared = shared_patients(cohort, train, test)
    if pictures is None:
        return len(shared), 0
    tested = pictures[test]
    return len(shared), int(pd.Index(tested[tested != UNKNOWN]).isin(pictures[train]).sum())


def joined(train_cohort: Cohort, test_cohort: Cohort) -> Cohort:
    """The first cohort's rows and then the second's, marked "train" and "test" in `official`.

    A patient of the second takes the first's id for them, if the ids are alike or they share a BreaKHis case or slide.
    """
    test_cohort = relabelled_like(test_cohort, train_cohort.classes)
    train_cases, test_cases = _cases(train_cohort), _cases(test_cohort)
    trained = [
        patient or case for patient, case in zip(train_cohort.table["patient"].tolist(), train_cases, strict=True)
    ]
    by_id = {perhaps_one_patient(patient): patient for patient in sorted(set(trained))}
    by_case = {case: patient for case, patient in sorted(set(zip(train_cases, trained, strict=True))) if case}
    pairs = list(zip(test_cohort.table["patient"].tolist(), test_cases, strict=True))
    ids = {
        (patient, case): by_case.get(case) or by_id.get(perhaps_one_patient(patient)) or patient or case
        for patient, case in set(pairs)
    }
    table = pd.concat(
        [
            train_cohort.table.assign(patient=trained, official="train"),
            test_cohort.table.assign(patient=[ids[pair] for pair in pairs], official="test"),
        ],
        ignore_index=True,
    )
    return replace(
        train_cohort,
        name=f"{train_cohort.name} and {test_cohort.name}",
        images=train_cohort.images + test_cohort.images,
        table=table,
        features=_joined_features(train_cohort, test_cohort),
        folders=(*test_cohort.folders, *train_cohort.folders),
        has_patients=train_cohort.has_patients and test_cohort.has_patients,
        synthetic=train_cohort.synthetic or test_cohort.synthetic,
        notes=(*train_cohort.notes, *test_cohort.notes, *_differences(train_cohort, test_cohort)),
    )


def _joined_features(first: Cohort, second: Cohort) -> Matrix | None:
    given = [cohort.features for cohort in (first, second) if cohort.features is not None]
    if given and (len(given) == 1 or given[0].shape[1] != given[1].shape[1]):
        raise OptionError(f"{first.name} and {second.name} do not have the same features. Give them in one table.")
    return np.vstack(given) if given else None


def _cases(cohort: Cohort) -> list[str]:
    """Each image's BreaKHis case or tile's slide, whatever a table calls the patient; empty for other images."""
    slide = cache(os.path.realpath)

    def case(image: ImageRef) -> str:
        if image.region:
            return slide(image.path)
        return field.patient if (field := breakhis.parse_name(file_name(image.path))) else ""

    return list(map(case, cohort.images))


def _differences(first: Cohort, second: Cohort) -> Iterator[str]:
    for label, meaning in second.meanings.items():
        if meaning != first.meanings.get(label):
            yield f"In {second.name}, '{label}' means {meaning}."
    trained, tested = (cohort.table["mpp"].dropna().unique() for cohort in (first, second))
    if len(trained) and (other := [own for own in tested if not any(is_one_scale([own, seen]) for seen in trained)]):
        yield f"{second.name} has images at {other[0]:g} microns a pixel, a scale that {first.name} does not have."
