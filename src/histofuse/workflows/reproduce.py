"""A paper's experiments."""

from dataclasses import replace
from typing import Unpack

from histofuse.errors import OptionError
from histofuse.progress import check_cancelled, log
from histofuse.reports.destinations import check_folder
from histofuse.reports.files import json_text, write_files
from histofuse.reports.reproduction_page import forecast_text, reproduction_columns, reproduction_page
from histofuse.reproduction.paper import load_paper
from histofuse.reproduction.reproduction import Plan
from histofuse.workflows.declarations import ReproduceOptions
from histofuse.workflows.options import Options, as_list
from histofuse.workflows.results import Reproduction
from histofuse.workflows.signatures import workflow
from histofuse.workflows.types import Table

FILES = ("report.html", "results.json", "tables.csv")


@workflow
def reproduce(paper: str, data: Table, **options: Unpack[ReproduceOptions]) -> Reproduction:
    """Run a paper's experiments: as published, under its own protocol, and on new patients.

    It first states the time and the download of each row. Finished rows are cached. A row whose weights cannot be
    fetched, or that needs PyTorch where there is none, reads "not run".

    Parameters
    ----------
    paper : str
        densenet-glcm, three-channel, hybrid-ann, multi-cnn or simple-cnn.
    data : path or DataFrame
        A BreaKHis, PCam or IDC folder, folders by class, or a table with `path`, `label` and `patient`.

    Returns
    -------
    Reproduction
        A dict with the content of results.json. With `estimate`, which runs no network and makes no connection, it has
        `expected_seconds`, `download_bytes` and `rows`.

    Examples
    --------
    >>> list(histofuse.reproduce("three-channel", "cases.csv", tables=["5"], rows=["APVEC"], estimate=True))
    ['expected_seconds', 'download_bytes', 'rows']
    """
    how = Options("reproduce", options)
    folder = check_folder(how["out"], FILES, [data], how["overwrite"]) if how["out"] and not how["estimate"] else None
    if how.split.split not in ("patient", "holdout"):
        raise OptionError("here --split says how whole patients are held out: patient, or holdout for one split.")
    chosen = load_paper(paper).narrowed([str(name) for name in as_list(how["tables"])], as_list(how["rows"]))
    plan = Plan.of(chosen, data, how.data, replace(how.split, repeats=1), how["repeats"], how.compute)
    forecast = plan.forecast()
    log.warning("%s", forecast_text(forecast))
    if how["estimate"]:
        return Reproduction(forecast)
    result, maps = plan.run()
    if folder:
        command = how.command_line(paper, data)
        contents = reproduction_page(result, maps, command), json_text(result), reproduction_columns(result)
        check_cancelled()
        write_files(folder, dict(zip(FILES, contents, strict=True)))
    return Reproduction(result)
