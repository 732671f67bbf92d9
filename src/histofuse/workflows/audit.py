"""Check a data set before training on it."""

from typing import TYPE_CHECKING, Unpack

from histofuse.auditing.audit import Audit as Record
from histofuse.auditing.audit import audit_cohort
from histofuse.cohort.loading import load_cohort
from histofuse.progress import check_cancelled
from histofuse.reports import overviews
from histofuse.reports.destinations import check_folder
from histofuse.reports.files import json_text, write_files
from histofuse.reports.overviews import Overview
from histofuse.reports.pages import render
from histofuse.workflows.declarations import AuditOptions
from histofuse.workflows.display import Displayed, as_public
from histofuse.workflows.options import Options
from histofuse.workflows.signatures import workflow
from histofuse.workflows.types import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Audit(Record, Displayed):
    """The result of `audit`.

    Attributes
    ----------
    facts : dict
        The content of audit.json.

    Examples
    --------
    >>> histofuse.audit("cases.csv").facts["duplicates"]
    []
    """

    def overview(self) -> Overview:
        return overviews.of_audit(self.facts)

    def plot(self) -> "Figure":
        """Plot the images of each class, and of each patient."""
        from histofuse.reports import plots

        return plots.of_audit(self.facts)


@workflow
def audit(data: Table, **options: Unpack[AuditOptions]) -> Audit:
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
        check_cancelled()
        write_files(folder, {"audit.json": json_text(found.facts), "report.html": page})
    return as_public(Audit, found)
