"""An audit's facts in sentences. A `fault` would spoil a result; the others are worth knowing."""

from collections.abc import Iterator
from typing import Any

from histofuse.cohort.names import counted
from histofuse.dataset.dataset import BATCHES
from histofuse.evaluation.experiment import copied_images

Json = dict[str, Any]

_DOUBTS = {
    "none": "There are no patient ids, so no split can be shown to hold out whole patients.",
    "image": "Every id has one image, so any split is by image. It holds only if no two come from one person.",
    "batch": BATCHES,
}


def findings(facts: Json) -> list[Json]:
    found = [{"check": check, "fault": bool(fault), "text": text} for check, fault, text in _sentences(facts)]
    return sorted(found, key=lambda finding: not finding["fault"])


def _sentences(facts: Json) -> Iterator[tuple[str, object, str]]:
    families = facts["duplicates"]
    people = "patients" if facts["data"]["ids"] == "patient" else "ids"
    crossing = [
        f"{count:,} across {people if what == 'patients' else what}"
        for what in ("labels", "patients", "specimens")
        if (count := sum(what in own["crosses"] for own in families))
    ]
    if across_splits := sum(bool(own["splits"]) for own in families):
        crossing.append(f"{across_splits:,} across a given split")
    exact = sum(own["exact"] for own in families)
    text = f"Duplicates: {counted(exact, 'set')} of identical images, and {len(families) - exact:,} of near copies"
    # Overlapping fields of one patient are usual, and a split by patient keeps them together.
    harmful = exact or crossing or (families and people != "patients")
    yield "duplicates", harmful, f"{text} ({', '.join(crossing)})." if crossing else f"{text}."

    if doubt := _DOUBTS.get(facts["data"]["ids"]):
        yield "patients", True, doubt
    for split in facts["splits"]:
        shared = f"{counted(len(split['patients']), people[:-1])} and {copied_images(split['identical_images'])}"
        yield (
            "splits",
            split["patients"] or split["identical_images"],
            f"Split {split['split']} has {shared} on both sides.",
        )
    if unreadable := facts["data"]["unreadable"]:
        yield "unreadable", True, f"{counted(len(unreadable), 'image')} cannot be read."
    yield (
        "quality",
        facts["blank"] or facts["blurred"],
        f"Blank images: {len(facts['blank']):,}. Blurred images: {len(facts['blurred']):,}.",
    )

    usual, *odd = facts["sizes"]
    size = f"{usual['width']} × {usual['height']}"
    if odd:
        others = f"{odd[0]['width']} × {odd[0]['height']}" if len(odd) == 1 else f"of {len(odd)} other sizes"
        yield "sizes", False, f"The usual size is {size}, but {sum(own['images'] for own in odd):,} are {others}."
    else:
        yield "sizes", False, f"Every image is {size}."

    if not (scores := facts["shortcuts"]):
        yield "shortcuts", False, "There are too few patients to test for shortcuts."
        return
    for name, words in (("colour", "Mean colour"), ("size", "Image size")):
        telling = (scores[name]["low"] or 0) > scores["chance"]
        verdict = "a model can use that shortcut" if telling else "not clearly above it"
        yield (
            "shortcuts",
            telling,
            f"{words} alone scores {_percent(scores[name])}, where chance is {scores['chance']:.0%}: {verdict}.",
        )
    if inflation := scores["inflation"]:
        yield (
            "inflation",
            (inflation["low"] or 0) > 0,
            (
                f"A texture model scores {_percent(scores['image_split'])} when images are split at random, and "
                f"{_percent(scores['patient_split'])} when patients are: {100 * inflation['value']:+.0f} points."
            ),
        )


def _percent(estimate: Json) -> str:
    interval = "" if estimate["low"] is None else f" ({estimate['low']:.0%} to {estimate['high']:.0%})"
    return f"{estimate['value']:.0%}{interval}"
