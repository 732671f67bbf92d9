"""An audit's facts in sentences. A `fault` would spoil a result; the others are worth knowing."""

from collections.abc import Iterator
from itertools import chain

from histofuse.auditing.records import Checks, Finding
from histofuse.cohort.names import counted
from histofuse.dataset.dataset import BATCHES
from histofuse.evaluation.experiment import copied_images
from histofuse.evaluation.records import EstimateRecord

Sentences = Iterator[tuple[str, object, str]]  # the check, whether it found a fault, and the text

_DOUBTS = {
    "none": "There are no patient ids, so no split can be shown to hold out whole patients.",
    "image": "Every id has one image, so any split is by image. It holds only if no two come from one person.",
    "batch": BATCHES,
}


def findings(facts: Checks) -> list[Finding]:
    """Put each check in a sentence, the faults first."""
    sentences = chain(_on_leaks(facts), _on_quality(facts), _on_shortcuts(facts))
    found = [Finding(check=check, fault=bool(fault), text=text) for check, fault, text in sentences]
    return sorted(found, key=lambda finding: not finding["fault"])


def _on_leaks(facts: Checks) -> Sentences:
    families, part = facts["duplicates"], facts["part"]
    people = "patients" if facts["data"]["ids"] == "patient" else "ids"
    crossing = [
        f"{count:,} across {people if what == 'patients' else what}"
        for what in ("labels", "patients", "specimens")
        if (count := sum(what in own["crosses"] for own in families))
    ]
    if across_splits := sum(bool(own["splits"]) for own in families):
        crossing.append(f"{across_splits:,} across a given split")
    exact = sum(own["exact"] for own in families)
    text = f"Duplicates: {counted(exact, 'set')} of identical {part}s"
    if facts["sizes"]:  # near copies are sought in pixels
        text += f", and {len(families) - exact:,} of near copies"
    # Overlapping fields of one patient are usual, and a split by patient keeps them together.
    harmful = exact or crossing or (families and people != "patients")
    yield "duplicates", harmful, f"{text} ({', '.join(crossing)})." if crossing else f"{text}."

    if doubt := _DOUBTS.get(facts["data"]["ids"]):
        yield "patients", True, doubt
    for split in facts["splits"]:
        patients, count = split["patients"], split["identical_images"]
        copies = copied_images(count).replace("image", part) if facts["sizes"] else counted(count, f"identical {part}")
        text = f"Split {split['split']} has {counted(len(patients), people[:-1])} and {copies} on both sides."
        yield "splits", patients or count, text


def _on_quality(facts: Checks) -> Sentences:
    part, blank, blurred = facts["part"], facts["blank"], facts["blurred"]
    if unreadable := facts["data"]["unreadable"]:
        yield "unreadable", True, f"{counted(len(unreadable), part)} cannot be read."
    if not facts["sizes"]:
        return
    yield "quality", blank or blurred, f"Blank {part}s: {len(blank):,}. Blurred {part}s: {len(blurred):,}."
    usual, *odd = facts["sizes"]
    size = f"{usual['width']} × {usual['height']}"
    if odd:
        others = f"{odd[0]['width']} × {odd[0]['height']}" if len(odd) == 1 else f"of {len(odd)} other sizes"
        yield "sizes", False, f"The usual size is {size}, but {sum(own['images'] for own in odd):,} are {others}."
    else:
        yield "sizes", False, f"Every {part} is {size}."


def _on_shortcuts(facts: Checks) -> Sentences:
    unit, site = facts["data"]["unit"], facts["site_column"]
    if not (scores := facts["shortcuts"]):
        few = "patient" if facts["data"]["ids"] == "patient" else unit
        yield "shortcuts", False, f"There are too few {few}s to test for shortcuts."
        return
    clues = [
        ("Mean colour", scores["colour"], ""),
        ("Image size" if unit == "image" else "A slide's number of tiles", scores["size"], ""),
        ("Site" if site == "site" else f"The column {site}", scores["site"], f" Hold it out with --group {site}."),
    ]
    for words, score, fix in clues:
        if score:
            telling = (score["low"] or 0) > scores["chance"]
            verdict = f"a model can use that shortcut.{fix}" if telling else "not clearly above it."
            text = f"{words} alone scores {_percent(score)}, where chance is {scores['chance']:.0%}: {verdict}"
            yield "shortcuts", telling, text
    if (inflation := scores["inflation"]) and (gain := inflation["value"]) is not None:
        text = (
            f"{'A texture model' if facts['sizes'] else 'An SVM on the features'} scores "
            f"{_percent(scores['image_split'])} when {unit}s are split at random, and "
            f"{_percent(scores['patient_split'])} when patients are: {100 * gain:+.0f} points."
        )
        yield "inflation", (inflation["low"] or 0) > 0, text


def _percent(estimate: EstimateRecord) -> str:
    interval = "" if estimate["low"] is None else f" ({estimate['low']:.0%} to {estimate['high']:.0%})"
    return f"{estimate['value']:.0%}{interval}"
