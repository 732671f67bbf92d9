"""Descriptors and encoders as a table. No labels are needed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from histofuse.arrays import Indices, Matrix
from histofuse.cohort.inputs import load_inputs
from histofuse.extraction.loop import extract, unreadable_error
from histofuse.method.feature_request import requested_blocks
from histofuse.reports.destinations import check_file
from histofuse.workflows.options import COMPUTE, INPUTS, Location, as_list, sorted_options

if TYPE_CHECKING:
    import pandas as pd

_VALUES_AT_A_TIME = 8_000_000


@dataclass(frozen=True, repr=False)
class Features:
    """`values` has a row for each of `paths` and a column for each of `names`; `table` is the same in pandas."""

    paths: list[str]
    names: list[str]
    unreadable: list[dict[str, str]]
    _matrices: list[Matrix]
    _rows: Indices

    @cached_property
    def values(self) -> Matrix:
        return np.hstack([matrix[self._rows] for matrix in self._matrices])

    @cached_property
    def table(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.concat([pd.DataFrame({"path": self.paths}), pd.DataFrame(self.values, columns=self.names)], axis=1)

    def pieces(self) -> Iterator[tuple[list[str], list[Matrix]]]:
        step = max(1, _VALUES_AT_A_TIME // len(self.names))
        for start in range(0, len(self.paths), step):
            yield (
                self.paths[start : start + step],
                [matrix[self._rows[start : start + step]] for matrix in self._matrices],
            )


def features(
    paths: Location | Sequence[Location],
    features: str | Sequence[str],
    *,
    out: Location | None = None,
    channels: str = "rgb",
    convention: str = "standard",
    prepare: Sequence[str] = (),
    **options: Any,
) -> Features:
    """Each of `features` names a descriptor or an encoder, perhaps with settings: `densenet201+layers=block14`."""
    how, paths = sorted_options(options, INPUTS + COMPUTE), as_list(paths)
    target = out and check_file(out, [".csv", ".parquet"], paths, how.overwrite)
    inputs = load_inputs(paths, how.data)
    compute = how.compute.for_images(len(inputs.images))
    blocks, names = requested_blocks(as_list(features), channels, convention, prepare, compute)
    found = extract(inputs.images, blocks, compute)
    unreadable = [{"path": inputs.names[row], "reason": why} for row, why in sorted(found.failures.items())]
    if unreadable and (not compute.skip_unreadable or len(unreadable) == found.rows):
        raise unreadable_error(unreadable, found.rows)
    rows = np.delete(np.arange(found.rows), list(found.failures))
    result = Features(
        [inputs.names[row] for row in rows], names, unreadable, [found.matrices[b.key] for b in blocks], rows
    )
    if target:
        from histofuse.reports.feature_files import write_features

        write_features(*target, names, result.pieces())
    return result
