"""Check a data set before training on it."""

from typing import Unpack

from histofuse.auditing.audit import Audit, audit_cohort
from histofuse.cohort.loading import load_cohort
from histofuse.reports.destinations import check_folder
from histofuse.reports.files import json_text, write_files
from histofuse.reports.pages import render
from histofuse.workflows.declarations import AuditOptions, Location
from histofuse.workflows.options import Options
from histofuse.workflows.signatures import workflow


@workflow
def audit(data: Location, **options: Unpack[AuditOptions]) -> Audit:
    """Find duplicates, leaks across `split_files`, blank and blurred images, imbalance and shortcuts.

    Parameters
    ----------
    data : path or DataFrame
        A BreaKHis, PCam or IDC folder, folders by class, or a table with `path`, `label` and `patient`.

    Returns
    -------
    Audit
        `.facts` is the content of audit.json.

    Examples
    --------
    >>> histofuse.audit("cases.csv").facts["data"]["images"]
    96
    """
    how = Options("audit", options)
    folder = how["out"] and check_folder(
        how["out"], ["audit.json", "report.html"], [data, *how.split.files], how["overwrite"]
    )
    found = audit_cohort(load_cohort(data, how.data), how.split, how.compute)
    if folder:
        page = render("audit", m=found.facts, images=found.images)
        write_files(folder, {"audit.json": json_text(found.facts), "report.html": page})
    return found
