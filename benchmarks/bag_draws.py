"""Draw made-up slides from patches whose labels are known."""

import numpy as np
import pandas as pd

_CLASSES = ("benign", "malignant")
_FEWEST_PATCHES = 10


def draw_bags(
    patches: pd.DataFrame, seed: int, bags: int = 100, size: int = 30, share: float = 0.1, reuse: bool = True
) -> pd.DataFrame:
    """Group `patches` (path, label, patient) into bags. In half of them, `share` of the patches are malignant.

    The result has a row for each patch of each bag: path, label (the bag's), patient, slide and truth (the patch's).
    It keeps the index of `patches`. A bag is of one patient, and is smaller than `size` where that patient has fewer
    benign patches, whatever its label. Patients give a second bag only when all have given one. Those bags share
    benign patches, or without `reuse` there may be fewer bags than were asked for.
    """
    random = np.random.default_rng(seed)
    patches = patches.iloc[random.permutation(len(patches))]
    benign, malignant = (dict(list(patches[patches["label"] == name].groupby("patient"))) for name in _CLASSES)
    patients = [patient for patient, own in benign.items() if len(own) >= _FEWEST_PATCHES]
    patients = sorted(random.permutation(patients), key=lambda patient: -min(size, len(benign[patient])))
    drawn = []
    for turn in range(bags):
        for patient in patients:
            own = benign[patient]
            if reuse:
                drawn.append(own.sample(min(size, len(own)), random_state=random))
            elif len(part := own.iloc[turn * size : (turn + 1) * size]) >= _FEWEST_PATCHES:
                drawn.append(part)
        if len(drawn) >= bags:
            break
    drawn, tables, positives = drawn[:bags], [], 0
    for number in random.permutation(len(drawn)):
        bag = drawn[number]
        patient, count = bag["patient"].iloc[0], max(1, round(share * len(bag)))
        positive = positives < len(drawn) // 2 and len(malignant.get(patient, ())) >= count
        if positive:
            positives += 1
            tumour = malignant[patient].sample(count, random_state=random)
            bag = pd.concat([bag.iloc[count:], tumour]).sample(frac=1, random_state=random)
            if not reuse:
                malignant[patient] = malignant[patient].drop(tumour.index)
        tables.append(bag.assign(truth=bag["label"], label=_CLASSES[positive], slide=f"S{number:03}"))
    return pd.concat(tables).sort_values("slide", kind="stable")[["path", "label", "patient", "slide", "truth"]]
