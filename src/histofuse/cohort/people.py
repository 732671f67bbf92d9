"""The person that an id plainly names, where it also names a sample, a slide or a field of theirs."""

import re
from collections.abc import Iterable, Sequence

from histofuse.cohort.layouts import breakhis, idc
from histofuse.cohort.names import file_name, one_spelling, surely_one_patient

_APART, _STARTS, _ENDS = r"[-_. \u2010-\u2015]", r"(?<![a-z0-9])", r"(?![a-z0-9])"
# The groups of each are the person, as its makers define their ids.
_CODES = re.compile(
    "|".join(
        rf"{_STARTS}{code}"
        for code in (
            rf"(TCGA){_APART}([a-z0-9]{{2}}){_APART}([a-z0-9]{{4}}){_ENDS}",
            rf"(C3[LN]){_APART}([0-9]{{5}}){_ENDS}",  # CPTAC
            rf"([0-9]{{2}}BR[0-9]{{3}}){_ENDS}",  # CPTAC's breast cases
            rf"(GTEX){_APART}([a-z0-9]{{4,5}}){_ENDS}",
            r"SOB_[BM]_[a-z]{1,2}[-_]([0-9]{2})-([0-9]+)",  # BreaKHis
        )
    ),
    re.IGNORECASE,
)
_CAMELYON17 = re.compile(r"(patient_[0-9]{3})_node_[0-9]")
# Such as Camelyon17's patient_004_node_2. Both must be named: in site1_slide2 and P1-2, nothing says who is who.
_PERSON_AND_PART = re.compile(
    rf"((?:patient|pat|pt|p|case|subject|donor){_APART}?[0-9]+){_APART}*"
    rf"(?:slide|node|block|section|core|biopsy|sample|scan|region|roi|field|tile|patch|image|img){_APART}?"
    rf"(?:[a-z]?[0-9]+|(?<![a-z])[a-z]){_ENDS}",
    re.IGNORECASE,
)


def people_of(ids: Sequence[str], paths: Sequence[str]) -> list[str]:
    """One spelling for each person, given each image's id and path."""
    person = {name: _person(name, path) for name, path in dict(zip(ids, paths, strict=True)).items()}
    return one_spelling([person[name] for name in ids], surely_one_patient)


def person_in_name(path: str) -> str:
    """Give the patient in the file name of a public set, whatever an export has added to it. Empty for other names."""
    name = file_name(path)
    if code := _patient_code(name):
        return code
    if match := _CAMELYON17.match(name):
        return match[1]
    return patch[0] if (patch := idc.parse_name(name)) else ""


def people_in_names(paths: Iterable[str]) -> list[str] | None:
    """Give each file's patient, if every name is a public set's."""
    people = []
    for path in paths:
        if not (person := person_in_name(path)):
            return None
        people.append(person)
    return people


def _patient_code(name: str) -> str:
    match = _CODES.search(name)
    return "-".join(filter(None, match.groups())).upper() if match else ""


def _person(name: str, path: str) -> str:
    if code := _patient_code(name):
        return code
    if match := _PERSON_AND_PART.match(name):
        return match[1]
    if patch := idc.parse_name(name):
        return patch[0]
    # 22549AB means nothing alone, but does beside an image of that BreaKHis case.
    field = breakhis.parse_name(file_name(path))
    if field and re.fullmatch(rf"([0-9]{{2}}-)?{field.patient[3:]}[a-z]*", name, re.IGNORECASE):
        return field.patient
    return name
