"""Check a data set before training on it."""

from typing import Any

from histofuse.auditing.audit import Audit, audit_cohort
from histofuse.cohort.loading import load_cohort
from histofuse.reports.destinations import check_folder
from histofuse.reports.files import json_text, write_files
from histofuse.reports.pages import render
from histofuse.workflows.options import COMPUTE, DATA, Location, sorted_options


def audit(data: Location, *, out: Location | None = None, **options: Any) -> Audit:
    """Find duplicates, leaks across `split_files`, blank and blurred images, imbalance and shortcuts."""
    how = sorted_options(options, (*DATA, "split_files", "seed", *COMPUTE))
    folder = out and check_folder(out, ["audit.json", "report.html"], [data, *how.split.files], how.overwrite)
    found = audit_cohort(load_cohort(data, how.data), how.split, how.compute)
    if folder:
        page = render("audit", m=found.facts, images=found.images)
        write_files(folder, {"audit.json": json_text(found.facts), "report.html": page})
    return found
