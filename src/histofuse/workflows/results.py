"""What `features`, `slide` and `reproduce` return."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from histofuse.arrays import Indices, Matrix, Vector
from histofuse.cohort.names import counted
from histofuse.errors import OptionError
from histofuse.reports import overviews
from histofuse.reports.overviews import MOST_ROWS, Overview
from histofuse.workflows.display import Displayed

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from histofuse.slidemap.mapping import SlideMap

_VALUES_AT_A_TIME = 8_000_000
_MOST_PLOTTED = 1000  # rows, and columns
_COLUMNS_SHOWN = 4


@dataclass(frozen=True, repr=False)
class Features(Displayed):
    """The result of `features`.

    Attributes
    ----------
    values : ndarray
        A row for each of `paths`, and a column for each of `names`.
    table : DataFrame
        The same, after a `path` column.
    unreadable : list of dict
        The `path` and `reason` of each image that could not be read.

    Examples
    --------
    >>> histofuse.features("cases.csv", "lbp")
    768 features of 96 images.
    """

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

    def __repr__(self) -> str:
        measured = f"{counted(len(self.names), 'feature')} of {counted(len(self.paths), 'image')}."
        return measured + overviews.left_out(self.unreadable)

    def overview(self) -> Overview:
        first = np.hstack([matrix[self._rows[:MOST_ROWS]] for matrix in self._matrices]).T.tolist()
        columns = {"path": self.paths, **dict(zip(self.names[:_COLUMNS_SHOWN], first, strict=False))}
        return Overview([overviews.first_rows(columns)], [repr(self)])

    def plot(self) -> "Figure":
        """Plot the images by the first two principal components. Of over 1,000 rows or columns, a sample is taken."""
        from histofuse.reports import plots

        rows, columns = _sample(len(self.paths)), _sample(len(self.names))
        sample = np.hstack([matrix[self._rows[rows]] for matrix in self._matrices])[:, columns]
        return plots.of_features(sample, repr(self))


@dataclass(frozen=True, repr=False)
class FeatureFiles(Displayed):
    """The result of `features` for slides.

    Attributes
    ----------
    files : list of Path
        An .h5 file for each of `paths`, with a row for each tile and a column for each of `names`.
    unreadable : list of dict
        The `path` and `reason` of each slide that has no file, or that has damaged tiles.

    Examples
    --------
    >>> histofuse.features("case.tif", "lbp", mpp=0.5, tile=64, out="features")
    768 features for each tile of 1 slide.
    """

    paths: list[str]
    files: list[Path]
    names: list[str]
    unreadable: list[dict[str, str]]

    def __repr__(self) -> str:
        measured = f"{counted(len(self.names), 'feature')} for each tile of {counted(len(self.paths), 'slide')}."
        return measured + overviews.left_out(self.unreadable)

    def overview(self) -> Overview:
        return Overview([overviews.first_rows({"path": self.paths, "file": self.files})], [repr(self)])

    def plot(self) -> "Figure":
        """Plot the first slide's tiles by the first two principal components, as `Features.plot` does images."""
        from histofuse.cohort.feature_files import read_features
        from histofuse.reports import plots

        values = read_features(str(self.files[0]))[0]
        return plots.of_features(
            values[_sample(len(values)), _sample(len(self.names))], f"The tiles of {self.paths[0]}."
        )


def _sample(count: int) -> slice:
    return slice(None, None, -(-count // _MOST_PLOTTED))


@dataclass(frozen=True, repr=False)
class Mapped(Displayed):
    """The result of `slide`.

    Attributes
    ----------
    maps : list
        One for each slide. Its `summary()` is its row of summary.csv, and its `columns()` are those of its tiles.
    patient_table : DataFrame or None
        A row for each patient, if patients were given.
    unreadable : list of dict
        The `path` and `reason` of each slide that could not be read, or that has damaged tiles.
    statements : list of str
        What the model says of itself.

    Examples
    --------
    >>> histofuse.slide("model.hfm", "case.tif")
    Maps of 1 slide.
    """

    maps: "list[SlideMap]"
    unreadable: list[dict[str, str]]
    statements: list[str]
    _patients: dict[str, Vector] | None = None

    @cached_property
    def patient_table(self) -> "pd.DataFrame | None":
        import pandas as pd

        return pd.DataFrame(self._patients) if self._patients else None

    def __repr__(self) -> str:
        return f"Maps of {counted(len(self.maps), 'slide')}.{overviews.left_out(self.unreadable)}"

    def overview(self) -> Overview:
        slides = [f"{own.name}: {own.sentence()}" for own in self.maps[:MOST_ROWS]]
        return Overview(lines=[repr(self), *slides, *self.statements])

    def plot(self) -> "Figure":
        """Plot the first few slides, each under its tiles' probabilities."""
        from histofuse.reports import plots

        return plots.of_slides(self.maps, self.statements[0])


class Reproduction(dict[str, Any], Displayed):
    """The result of `reproduce`: a dict with the content of results.json or, for an estimate, `expected_seconds`.

    Examples
    --------
    >>> histofuse.reproduce("three-channel", "cases.csv", rows=["APVEC"], estimate=True)
    An estimate of ... seconds.
    """

    def __repr__(self) -> str:
        if "tables" not in self:
            return f"An estimate of {self['expected_seconds']:,.0f} seconds."
        rows = counted(sum(len(table["rows"]) for table in self["tables"]), "row")
        return " ".join(
            [f"{rows} of {counted(len(self['tables']), 'table')}, on {self['data']['name']}.", *self["warnings"]]
        )

    def overview(self) -> Overview:
        return overviews.of_reproduction(self) if "tables" in self else Overview(lines=[repr(self)])

    def plot(self) -> "Figure":
        """Plot each row's accuracy as published, under the paper's protocol, and on new patients."""
        from histofuse.reports import plots

        if "tables" not in self:
            raise OptionError("an estimate has nothing to plot. Leave estimate out.")
        return plots.of_reproduction(self)
