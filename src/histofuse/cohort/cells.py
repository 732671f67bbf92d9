"""The columns of a table that hold scales and parts of a split."""

import re

from histofuse.cohort.names import PARTS, folded
from histofuse.cohort.options import MPP_RANGE
from histofuse.cohort.tables import Table

_SCALE = re.compile(r"([0-9]*[.,]?[0-9]+(?:e[-+]?[0-9]+)?) ?(?:[uμ]m(?:/px)?)?")


def parts_of(table: Table) -> list[str]:
    """Read the `split` column as "train", "valid", "test" or empty."""
    return table.parsed("split", lambda cell: PARTS.get(folded(cell)), "", "Write train, valid or test.")


def scales_of(table: Table) -> list[float | None]:
    """Read the `mpp` column as microns a pixel. None where a cell is empty, or there is no such column."""
    if "mpp" not in table.columns:
        return [None] * len(table.rows)
    fix = f"Give microns a pixel, from {MPP_RANGE[0]:g} to {MPP_RANGE[1]:g}, or leave the cell empty."
    return [scale or None for scale in table.parsed("mpp", _microns, 0.0, fix)]


def _microns(cell: str) -> float | None:
    # No scale is in the thousands, so a comma can only be a decimal mark.
    match = _SCALE.fullmatch(folded(cell)) if len(cell) < 40 else None
    value = float(match[1].replace(",", ".")) if match else 0
    return value if MPP_RANGE[0] <= value <= MPP_RANGE[1] else None
