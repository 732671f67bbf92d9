"""Small cohorts for tests. Loading decodes nothing, so empty files stand for images."""

import numpy as np
import pandas as pd

from histofuse.cohort.cohort import Cohort
from histofuse.images.ref import ImageRef


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def written(folder, text, name="cases.csv"):
    (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return folder / name


def cohort_of(labels, patients, paths=None):
    paths = paths or [f"{number}.png" for number in range(len(labels))]
    columns = {"path": paths, "origin": "", "label": labels, "diagnosis": labels, "patient": patients}
    table = pd.DataFrame({**columns, "specimen": patients, "magnification": "", "mpp": np.nan, "official": ""})
    images = [ImageRef(f"/images/{path}") for path in paths]
    return Cohort("cases", "table", images, table, tuple(sorted(set(labels))), all(patients))


def cohort_with(images_each=3, **patients_of_class):
    rows = [(label, f"{label}{number}") for label, count in patients_of_class.items() for number in range(count)]
    return cohort_of(*map(list, zip(*rows * images_each, strict=True)))


def column(cohort, name):
    return cohort.table[name].tolist()
