"""A paper's experiments."""

from dataclasses import replace
from typing import Unpack

from histofuse.errors import OptionError
from histofuse.progress import log
from histofuse.reports.destinations import check_folder
from histofuse.reports.files import json_text, write_files
from histofuse.reports.reproduction_page import reproduction_columns, reproduction_page
from histofuse.reproduction.paper import load_paper
from histofuse.reproduction.reproduction import Plan
from histofuse.workflows.declarations import Location, ReproduceOptions
from histofuse.workflows.options import Options, as_list
from histofuse.workflows.results import Reproduction
from histofuse.workflows.signatures import workflow

FILES = ("report.html", "results.json", "tables.csv")


@workflow
def reproduce(paper: str, data: Location, **options: Unpack[ReproduceOptions]) -> Reproduction:
    """Run a paper's experiments: as published, under its own protocol, and on new patients.

    Finished rows are cached.

    Parameters
    ----------
    paper : str
        densenet-glcm, three-channel, hybrid-ann, multi-cnn or simple-cnn.
    data : path or DataFrame
        A BreaKHis, PCam or IDC folder, folders by class, or a table with `path`, `label` and `patient`.

    Returns
    -------
    Reproduction
        A dict with the content of results.json or, with `estimate`, only the expected seconds.

    Examples
    --------
    >>> list(histofuse.reproduce("three-channel", "cases.csv", tables=["5"], rows=["APVEC"], estimate=True))
    ['expected_seconds']
    """
    how = Options("reproduce", options)
    folder = check_folder(how["out"], FILES, [data], how["overwrite"]) if how["out"] and not how["estimate"] else None
    if how.split.split not in ("patient", "holdout"):
        raise OptionError("here --split says how whole patients are held out: patient, or holdout for one split.")
    chosen = load_paper(paper).narrowed([str(name) for name in as_list(how["tables"])], as_list(how["rows"]))
    plan = Plan.of(chosen, data, how.data, replace(how.split, repeats=1), how["repeats"], how.compute)
    seconds = plan.seconds()
    log.warning("Expect about %s, less whatever is cached.", _duration(seconds))
    if how["estimate"]:
        return Reproduction(expected_seconds=seconds)
    result, maps = plan.run()
    if folder:
        command = how.command_line(paper, data)
        contents = reproduction_page(result, maps, command), json_text(result), reproduction_columns(result)
        write_files(folder, dict(zip(FILES, contents, strict=True)))
    return Reproduction(result)


def _duration(seconds: float) -> str:
    if seconds < 90:
        return "a minute"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.0f} hours"
