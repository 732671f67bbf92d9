"""What the commands print. Users' text is never read as markup."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from histofuse.errors import listing
from histofuse.reports.overviews import Grid, Overview, of_predictions

if TYPE_CHECKING:
    from histofuse.model.predictions import Predictions


def show(overview: Overview) -> None:
    for grid in overview.grids:
        _show_grid(grid)
    show_lines([*overview.lines, *overview.warnings])


def show_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(line)


def show_ending(written: Path, unreadable: Sequence[Mapping[str, str]]) -> None:
    if unreadable:
        lines = listing([f"{image['path']}  {image['reason']}" for image in unreadable], 30)
        print(f"{len(unreadable):,} could not be read:\n{lines}", file=sys.stderr)
    print(f"Wrote {written}")


def show_predictions(predictions: "Predictions", out: Path) -> None:
    show(of_predictions(predictions))
    if predictions.patients:
        print(f"One answer for each patient is in {out.with_suffix('.patients.csv')}")


def _show_grid(grid: Grid) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    if grid.title:
        print(grid.title)
    columns = [
        Column(heading, justify="right" if place else "left", overflow="fold")
        for place, heading in enumerate(grid.headings)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD)
    for row in grid.rows:
        table.add_row(*row)
    Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 160).print(table)
