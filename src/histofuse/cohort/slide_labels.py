"""What a slide's label means beside its outlines: the slide's diagnosis, or the class of the tissue outside them."""

from collections.abc import Collection, Sequence

from histofuse.cohort.names import PLAINLY_POSITIVE, folded
from histofuse.cohort.polarity import PLAINLY_NEGATIVE

_NEGATIVE = PLAINLY_NEGATIVE | {"0", "no", "false", "negative", "healthy"}
_NO_FINDING = _NEGATIVE | {"stroma", "fat", "immune cells", "necrosis", "other", "exclusion", "artefact", "artifact"}


def findings(labels: Sequence[str], has_outlines: Sequence[bool], positive: str | None) -> set[str]:
    """Pick the labels that name a finding: plainly, by --positive, or beside a label that is never outlined."""
    outlined = {label for label, drawn in zip(labels, has_outlines, strict=True) if drawn}
    named = set(labels) - {""}
    has_background = any(label not in outlined or folded(label) in _NEGATIVE for label in named)
    return {
        label
        for label in named
        if folded(label) not in _NO_FINDING
        and (has_background or folded(label) in (*PLAINLY_POSITIVE, folded(str(positive))))
    }


def outline_of_label(label: str, outlined: Collection[str], labels: Collection[str], is_finding: bool) -> list[str]:
    """List the drawn classes that may be the slide's label under another name, as QuPath's Tumor is `malignant`."""
    same = [name for name in outlined if folded(name) == folded(label)]
    if same or not is_finding:
        return same
    others = [name for name in outlined if folded(name) not in (*_NO_FINDING, *map(folded, labels))]
    return [name for name in others if folded(name) in PLAINLY_POSITIVE][:1] or others


def classes_of_the_rest(
    labels: Sequence[str], outlined: Sequence[Collection[str] | None]
) -> dict[int, str | list[str]]:
    """Give each slide the class of the tissue that no outline touches.

    `outlined` has the classes drawn on each slide, or None where it has no file of outlines. The class is empty for
    tissue that is left out, and is a list of candidates where the table does not decide it.
    """
    diagnoses = {label for label, drawn in zip(labels, outlined, strict=True) if label in (drawn or ())}
    diagnoses = {label for label in diagnoses if folded(label) not in _NO_FINDING}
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
