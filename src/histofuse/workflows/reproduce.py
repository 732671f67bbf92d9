"""A paper's experiments."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from histofuse.errors import OptionError
from histofuse.progress import log
from histofuse.reports.destinations import check_folder
from histofuse.reports.files import json_text, write_files
from histofuse.reports.reproduction_page import reproduction_columns, reproduction_page
from histofuse.reproduction.paper import load_paper
from histofuse.reproduction.reproduction import Plan
from histofuse.workflows.options import COMPUTE, INPUTS, Location, as_list, command_line, sorted_options

FILES = ("report.html", "results.json", "tables.csv")


def reproduce(
    paper: str,
    data: Location,
    *,
    out: Location | None = None,
    tables: Sequence[str] = (),
    rows: Sequence[str] = (),
    estimate: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """The content of results.json or, with `estimate`, only the expected seconds. Finished rows are cached."""
    how = sorted_options(options, (*INPUTS, "positive", "split", "folds", "repeats", "seed", *COMPUTE))
    folder = check_folder(out, FILES, [data], how.overwrite) if out and not estimate else None
    if how.split.split not in ("patient", "holdout"):
        raise OptionError("here --split says how whole patients are held out: patient, or holdout for one split.")
    chosen = load_paper(paper).narrowed([str(name) for name in as_list(tables)], as_list(rows))
    plan = Plan.of(chosen, data, how.data, replace(how.split, repeats=1), options.get("repeats"), how.compute)
    seconds = plan.seconds()
    log.warning("Expect about %s, less whatever is cached.", _duration(seconds))
    if estimate:
        return {"expected_seconds": seconds}
    result, maps = plan.run()
    if folder:
        command = command_line("reproduce", [paper, data], {"tables": tables, "rows": rows, **options, "out": out})
        contents = reproduction_page(result, maps, command), json_text(result), reproduction_columns(result)
        write_files(folder, dict(zip(FILES, contents, strict=True)))
    return result


def _duration(seconds: float) -> str:
    if seconds < 90:
        return "a minute"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.0f} hours"
