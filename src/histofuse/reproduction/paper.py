"""What a paper's file may say."""

import tomllib
from collections.abc import Sequence
from pathlib import Path

from histofuse.errors import OptionError, suggestion
from histofuse.recipe.schema import Settings

_PAPERS = Path(__file__).with_name("papers")


class Row(Settings):
    """Published percentages: one for each of the paper's magnifications, or one for all. A substitute has none."""

    name: str
    recipe: str
    image: tuple[float, ...] = ()
    patient: tuple[float, ...] = ()
    seconds: float | None = None  # to extract one image's features


class Table(Settings):
    name: str
    title: str
    target: str = "diagnosis"
    by_magnification: bool = False  # a model for each
    pooled: bool = True  # one score for all, and not one for each
    rows: tuple[Row, ...]


class Paper(Settings):
    title: str
    layouts: tuple[str, ...]  # of the data that it used
    images: int
    by: str  # what its split keeps whole
    test_share: float
    repeats: int
    magnifications: tuple[str, ...] = ()
    mapped: tuple[str, ...] = ()  # the recipes whose features it pictures
    tables: tuple[Table, ...]

    def narrowed(self, tables: Sequence[str], rows: Sequence[str]) -> "Paper":
        _require("table", tables, [table.name for table in self.tables])
        chosen = [table for table in self.tables if not tables or table.name in tables]
        _require("row", rows, [row.name for table in chosen for row in table.rows])
        kept = (
            table.model_copy(update={"rows": tuple(row for row in table.rows if not rows or row.name in rows)})
            for table in chosen
        )
        return self.model_copy(update={"tables": tuple(table for table in kept if table.rows)})


def paper_names() -> list[str]:
    return sorted(file.stem for file in _PAPERS.glob("*.toml"))


def load_paper(name: str) -> Paper:
    name = Path(name).stem
    _require("paper", [name], paper_names())
    return Paper.model_validate(tomllib.loads((_PAPERS / f"{name}.toml").read_text(encoding="utf-8")))


def _require(what: str, given: Sequence[str], known: Sequence[str]) -> None:
    for name in given:
        if name not in known:
            raise OptionError(f"there is no {what} '{name}'. {suggestion(name, known)}")
