"""Which classes are the finding that a model is to detect."""

from collections.abc import Mapping, Sequence

from histofuse.cohort.names import PLAINLY_POSITIVE, folded

PLAINLY_NEGATIVE = frozenset({"benign", "normal"})


def positive_classes(classes: Sequence[str], diagnoses: Mapping[str, str]) -> list[str]:
    """Return the second of two classes or, of more, those whose diagnosis is plainly positive, else not negative.

    `diagnoses` gives the diagnosis of each class that is a subtype. The list is empty where the names do not tell.
    """
    if len(classes) == 2:
        return [classes[1]]
    diagnosis = {name: folded(diagnoses.get(name, name)) for name in classes}
    names = set(diagnosis.values())
    positive = {"1"} if names == {"0", "1"} else names & PLAINLY_POSITIVE
    if not positive and names & PLAINLY_NEGATIVE:
        positive = names - PLAINLY_NEGATIVE
    return [name for name in classes if diagnosis[name] in positive]
