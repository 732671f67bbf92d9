"""What the workflows return."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from histofuse.arrays import Indices, Matrix

if TYPE_CHECKING:
    import pandas as pd

    from histofuse.slidemap.mapping import SlideMap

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


@dataclass(frozen=True)
class Mapped:
    """The result of `slide`."""

    maps: "list[SlideMap]"
    unreadable: list[dict[str, str]]  # slides, and slides with damaged tiles
    statements: list[str]  # what the model says of itself


class Reproduction(dict[str, Any]):
    """The result of `reproduce`."""
