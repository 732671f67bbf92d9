"""A feature matrix as CSV or Parquet. Arrow formats wide tables of numbers ten times as fast as Python."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from histofuse.arrays import Matrix
from histofuse.reports.files import as_text
from histofuse.storage import written_whole


def write_features(path: Path, names: Sequence[str], pieces: Iterable[tuple[list[str], list[Matrix]]]) -> None:
    """Each piece is some rows: their paths, and a matrix for each block."""
    as_csv = path.suffix.lower() == ".csv"
    with written_whole(path) as draft, ExitStack() as closing:
        writer = None
        for paths, matrices in pieces:
            values = [column for matrix in matrices for column in np.ascontiguousarray(matrix.T)]
            if as_csv:
                paths, names = list(map(as_text, paths)), list(map(as_text, names))
            table = pa.table([paths, *values], names=["path", *names], metadata={"origin": "written by histofuse"})
            if writer is None and as_csv:
                writer = closing.enter_context(csv.CSVWriter(str(draft), table.schema))
            elif writer is None:
                writer = closing.enter_context(parquet.ParquetWriter(draft, table.schema, use_dictionary=False))
            writer.write_table(table)
