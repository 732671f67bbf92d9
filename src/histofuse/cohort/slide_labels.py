"""What a slide's label means beside its outlines: the slide's diagnosis, or the class of the tissue outside them."""

from collections.abc import Collection, Sequence

from histofuse.cohort.names import PLAINLY_POSITIVE, folded
from histofuse.cohort.polarity import PLAINLY_NEGATIVE

_NEGATIVE = PLAINLY_NEGATIVE | {"0", "negative", "healthy"}


def is_finding(label: str, labels: Collection[str], positive: str | None) -> bool:
    """Tell whether a label plainly names a finding: by itself, by --positive, or beside a plainly negative one."""
    if not label or (name := folded(label)) in _NEGATIVE:
        return False
    return name in PLAINLY_POSITIVE or name == folded(positive or "") or any(folded(own) in _NEGATIVE for own in labels)


def class_of_outline(name: str, label: str, labels: Collection[str], finding: bool) -> str:
    """Give an outline's class under the table's name for it: QuPath's Tumor, on a slide called malignant, is that."""
    is_another_label = folded(name) in map(folded, labels)
    is_label = folded(name) == folded(label) or (finding and folded(name) in PLAINLY_POSITIVE and not is_another_label)
    return label if is_label else name


def classes_of_the_rest(
    labels: Sequence[str], outlined: Sequence[Collection[str] | None]
) -> dict[int, str | list[str]]:
    """Give each slide the class of the tissue that no outline touches.

    `outlined` has the classes drawn on each slide, or None where it has no file of outlines. The class is empty for
    tissue that is left out, and is a list of candidates where the table does not decide it.
    """
    diagnoses = {label for label, drawn in zip(labels, outlined, strict=True) if label in (drawn or ())}
    diagnoses = {label for label in diagnoses if folded(label) not in _NEGATIVE}
    others = sorted(set(labels) - diagnoses - {""})
    if len(plain := [label for label in others if folded(label) in _NEGATIVE]) == 1:
        others = plain

    def rest(label: str, drawn: Collection[str] | None) -> str | list[str]:
        if label not in diagnoses:
            return label
        # Without its own outlines the finding could lie anywhere. Where the negative is drawn too, only parts were.
        if label not in (drawn or ()) or any(name in others or folded(name) in _NEGATIVE for name in drawn or ()):
            return ""
        if not others and len(diagnoses) == 1:
            return f"not {label}"
        return others[0] if len(others) == 1 else others or sorted(diagnoses)

    return dict(enumerate(map(rest, labels, outlined)))
