"""Which classes a cohort has, and in what order."""

from collections.abc import Sequence
from dataclasses import replace

from histofuse.cohort.cohort import Cohort
from histofuse.cohort.names import PLAINLY_POSITIVE, folded
from histofuse.errors import DataError, OptionError, listing, suggestion

MOST_CLASSES = 100


def ordered_classes(cohort: Cohort, positive: str | None) -> tuple[str, ...]:
    """The cohort's classes in alphabetical order, or, when there are two, as (negative, positive)."""
    classes = sorted(cohort.classes, key=folded)
    if len(classes) < 2:
        raise DataError(
            f"{cohort.name} has one class only, '{classes[0]}'. Give images of two classes or more: "
            "a folder with a subfolder for each class, or a table with several labels."
        )
    if len(classes) > MOST_CLASSES:
        raise DataError(
            f"{cohort.name} has {len(classes):,} classes, and the limit is {MOST_CLASSES}\n{listing(classes, 5)}\n"
            "Check that the top folders, or the label column, hold classes and not patients."
        )
    if len(classes) > 2:
        if positive is not None:
            raise OptionError(f"--positive needs two classes, and {cohort.name} has {len(classes)}. Leave it out.")
        return tuple(classes)
    chosen = _plain_positive(classes) if positive is None else folded(str(positive))
    if chosen not in map(folded, classes):
        raise OptionError(f"--positive '{positive}' is not a class of {cohort.name}. {suggestion(chosen, classes)}")
    return tuple(sorted(classes, key=lambda name: folded(name) == chosen))


def _plain_positive(pair: Sequence[str]) -> str:
    names = {folded(name) for name in pair}
    # 1 is plain only beside 0: beside 2 it is as often the benign class.
    plain = {"1"} if names == {"0", "1"} else names & PLAINLY_POSITIVE
    if len(plain) != 1:
        raise OptionError(
            f"cannot tell whether '{pair[0]}' or '{pair[1]}' is the class to detect. Name it with --positive LABEL."
        )
    return plain.pop()


def relabelled_like(test_cohort: Cohort, classes: Sequence[str]) -> Cohort:
    """The cohort with another's classes, in their spelling and order. It may lack some of them."""
    known = {folded(name): name for name in classes}
    present = sorted(test_cohort.table["label"].unique())
    if unknown := [label for label in present if folded(label) not in known]:
        raise DataError(
            f"{test_cohort.name} has labels that the training data lacks\n{listing(unknown)}\n"
            f"Rename them to the training data's ({', '.join(classes)}), or take those images out."
        )
    spelling = {label: known[folded(label)] for label in present}
    table = test_cohort.table.copy()
    for column in ("label", "diagnosis"):
        table[column] = [spelling.get(value, value) for value in table[column].tolist()]
    meanings = {known.get(folded(label), label): meaning for label, meaning in test_cohort.meanings.items()}
    return replace(test_cohort, table=table, classes=tuple(classes), meanings=meanings)
