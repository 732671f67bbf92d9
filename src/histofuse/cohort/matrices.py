"""The user's own features: a matrix with a row for each row of a table."""

from typing import Any

import numpy as np

from histofuse.arrays import Matrix
from histofuse.cohort.names import counted
from histofuse.cohort.tables import Table, is_frame
from histofuse.errors import DataError, listing

_WANTED = "Give numbers of shape (rows of the table, features)."


def feature_matrix(features: Any, table: Table, data: object) -> Matrix:
    """Check an array, a sparse matrix or a DataFrame against the table read from `data`, and give it as float32."""
    if is_frame(features):
        features = _numbers_of(features, table, data)
    try:
        values = np.asarray(features.toarray() if hasattr(features, "toarray") else features)
        if values.dtype.kind not in "buifO":
            raise TypeError(f"they are {values.dtype}")
        with np.errstate(over="ignore"):
            values = values.astype(np.float32, copy=False)
    except (TypeError, ValueError) as error:
        raise DataError(f"the features are not a matrix of numbers: {error}. {_WANTED}") from error
    if values.ndim != 2 or not values.shape[1]:
        raise DataError(f"the features have shape {values.shape}. {_WANTED}")
    if is_frame(data) and len(values) == len(data):
        values = values[table.rows] if len(values) > len(table.rows) else values  # its empty rows were skipped
    elif len(values) != len(table.rows):
        raise DataError(
            f"the features have {counted(len(values), 'row')}, and {table.path.name} has {len(table.rows):,}. {_WANTED}"
        )
    finite = np.isfinite(values)
    gaps = {int(at): f"feature {finite[at].argmin()}" for at in np.flatnonzero(~finite.all(axis=1))}
    table.refuse("whose features hold NaN or an infinity", gaps, "Fill in those values, or leave the rows out of both.")
    return values


def _numbers_of(frame: Any, table: Table, data: Any) -> Matrix:
    """Rows are matched by position, so refuse a frame which shows that its order is not the table's."""
    from pandas import RangeIndex

    if "path" in frame.columns:  # as in the table that `features` makes
        if "path" in table.columns and list(map(str, frame["path"])) != table.columns["path"]:
            raise DataError(f"the features' paths are not those of {table.path.name}, row by row. Give one order.")
        frame = frame.drop(columns="path")
    index = frame.index
    is_reordered = is_frame(data) and not index.equals(data.index) and set(index) == set(data.index)
    if is_reordered and not index.equals(RangeIndex(len(index))):
        raise DataError("the features have the table's index in another order. Pass features.loc[table.index].")
    if others := [str(name) for name in frame.select_dtypes(exclude=["number", "bool"]).columns]:
        raise DataError(f"some columns of the features are not numbers\n{listing(others)}\nDrop them.")
    return np.asarray(frame.to_numpy(dtype=np.float32, na_value=np.nan))
