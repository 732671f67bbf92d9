"""A feature matrix as CSV or Parquet. Arrow formats wide tables of numbers ten times as fast as Python."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from histofuse.arrays import Matrix
from histofuse.reports.destinations import Destination
from histofuse.reports.files import as_text, result_file


def write_features(
    folder: Destination, file: str, names: Sequence[str], pieces: Iterable[tuple[list[str], list[Matrix]]]
) -> None:
    """Each piece is some rows: their paths, and a matrix for each block."""
    as_csv = file.lower().endswith(".csv")
    with result_file(folder, file) as draft, ExitStack() as closing:
        writer = None
        for paths, matrices in pieces:
            values = [column for matrix in matrices for column in np.ascontiguousarray(matrix.T)]
            if as_csv:
                paths, names = list(map(as_text, paths)), list(map(as_text, names))
            table = pa.table([paths, *values], names=["path", *names])
            if writer is None and as_csv:
                writer = closing.enter_context(csv.CSVWriter(str(draft), table.schema))
            elif writer is None:
                writer = closing.enter_context(parquet.ParquetWriter(draft, table.schema, use_dictionary=False))
            writer.write_table(table)
