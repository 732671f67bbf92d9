"""summary.csv: a row for each slide that was ever mapped into a folder. It also says which slide has which name."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from histofuse.cohort.names import printable
from histofuse.model.answers import OK, UNCERTAIN, UNFAMILIAR, UNREADABLE
from histofuse.reports.destinations import Destination, distinct_stems
from histofuse.reports.edited_table import EditedTable
from histofuse.storage import writing

SUMMARY, TILES = "summary.csv", ".tiles.csv"

_BY_CLASS = ("share_", "subtype_share_", "called_", "peak_", "regions_", "largest_area_mm2_", "largest_diameter_mm_")
_DIAGNOSIS = ("predicted", "status", "reason")
_TELLTALES = {"tile_mpp", "share_not_judged", "unreadable_tiles"}  # a user's list of slides has none of these
_NUMBER = re.compile(r"[\d.,]+(e-\d+)? ?%?", re.IGNORECASE)


class SlideSummary:
    """A folder's summary as it stands, with whatever a user has added. Empty if the file is absent or not ours."""

    def __init__(self, folder: Destination) -> None:
        self._folder = folder
        with writing(folder / SUMMARY):
            content = (folder / SUMMARY).read_bytes() if os.path.isfile(folder / SUMMARY) else b""
        table = EditedTable.read(content, lambda keys: {"slide", "path"} <= keys and bool(_TELLTALES & keys))
        if table:
            folder.give_up(SUMMARY, content)
        self._table = table or EditedTable()
        listed = [(row, self._table.get(row, "slide"), self._table.get(row, "path")) for row in self._table.rows]
        listed = [(row, name, path) for row, name, path in listed if name and path]
        # A spreadsheet turns the name 007 into 7, and 3-1 into a date.
        intact = {name for _, name, path in listed if _could_name(name, path)}
        restored = iter(distinct_stems([path for _, name, path in listed if not _could_name(name, path)], intact))
        self._slides: dict[str, tuple[str, list[str]]] = {}
        for row, name, path in listed:
            self._slides.setdefault(_resolved(path), (name if _could_name(name, path) else next(restored), row))

    def names_for(self, slides: Sequence[Path]) -> list[str]:
        """Name the slides' outputs. A slide keeps its name and takes no other's: two cases may each have an HE.svs."""
        # The files outlive a summary that was moved or edited.
        taken = [file.name.removesuffix(TILES) for file in self._folder.path.glob(f"*{TILES}")]
        taken += [name for name, _ in self._slides.values()]
        paths = [printable(os.path.abspath(slide)) for slide in slides]
        known = [self._slides.get(_resolved(path)) for path in paths]
        fresh = iter(distinct_stems([path for path, own in zip(paths, known, strict=True) if not own], taken))
        return [own[0] if own else next(fresh) for own in known]

    def with_slide(self, values: Mapping[str, object]) -> bytes:
        """Add or renew one slide's row, and return the file's new content."""
        table, known = self._table, self._slides.get(_resolved(str(values["path"])))
        row = known[1] if known else table.add_row()
        has_diagnoses = set(_DIAGNOSIS) <= set(table.headings)
        if not values["model"] or table.get(row, "model") != values["model"]:  # models may differ in their classes
            diagnosed = has_diagnoses and table.get(row, "status") in (OK, UNCERTAIN, UNFAMILIAR, UNREADABLE)
            for heading in table.headings:
                is_figure = heading.startswith(_BY_CLASS + ("p_",) * diagnosed)
                if (is_figure and _NUMBER.fullmatch(table.get(row, heading))) or (diagnosed and heading in _DIAGNOSIS):
                    table.set(row, heading, "")
        if "predicted" in values and not has_diagnoses:  # a column of such a name is then the user's
            for column, heading in enumerate(table.headings):
                table.header[column] += " (yours)" * (heading in _DIAGNOSIS)
        for heading, value in values.items():
            table.set(row, heading, value)
        return table.content()


def _resolved(path: str) -> str:
    try:
        return os.path.realpath(path)
    except ValueError:  # a name that no file can have on this machine
        return path


def _could_name(name: str, path: str) -> bool:
    return bool(re.fullmatch(re.escape(distinct_stems([path])[0]) + r"(-\d+)?", name))
