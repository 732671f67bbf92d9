"""One slide's tiles, answered."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from histofuse.arrays import Indices, Matrix, Vector
from histofuse.cohort.names import printable
from histofuse.cohort.places import places_of
from histofuse.errors import OptionError
from histofuse.extraction.options import Compute
from histofuse.images.ref import ImageRef, Region
from histofuse.images.slide import open_slide
from histofuse.images.tiling import tissue_tiles
from histofuse.model.answers import OK, UNREADABLE, Answers
from histofuse.model.model import Model


@dataclass(frozen=True, repr=False)
class SlideMap:
    """`boxes` has each tile's x, y, width and height at full resolution, and `cells` its row and column in the grid."""

    name: str
    path: Path
    mpp: float
    tile_mpp: float
    tile_shape: tuple[int, int]
    bounds: tuple[int, int, int, int]
    tissue_mm2: float
    boxes: Indices
    cells: tuple[Indices, Indices]
    edges: tuple[Indices, Indices]  # of the grid's columns and rows
    classes: list[str]
    diagnoses: list[str]  # of each class, which may be a subtype
    answers: Answers

    @property
    def has_subtypes(self) -> bool:
        return self.diagnoses != self.classes

    def by_diagnosis(self, values: Matrix) -> dict[str, Vector]:
        """From a column for each class, the sum for each diagnosis."""
        names = sorted(set(self.diagnoses)) if self.has_subtypes else self.classes
        return {name: values[..., np.array(self.diagnoses) == name].sum(axis=-1) for name in names}

    def columns(self) -> dict[str, Vector]:
        """As in <name>.tiles.csv."""
        place = dict(zip(("x", "y", "width", "height"), self.boxes.T, strict=True))
        return place | {"path": np.full(len(self.boxes), str(self.path), object)} | self.answers.columns(self.classes)

    def summary(self) -> dict[str, Any]:
        """Sum up the slide. Of all tissue tiles, `share_` counts the `ok` ones and `called_` the uncertain too."""
        tiles, called = len(self.answers), self._called()
        shares = {f"share_{name}": count for name, count in self.by_diagnosis(called).items()}
        shares["share_not_judged"] = tiles - called.sum()
        shares |= {f"called_{name}": count for name, count in self.by_diagnosis(self._called(doubtful=True)).items()}
        if self.has_subtypes:
            shares |= {f"subtype_share_{name}": count for name, count in zip(self.classes, called, strict=True)}
        return {
            "slide": self.name,
            "path": printable(os.path.abspath(self.path)),
            "mpp": self.mpp,
            "tile_mpp": self.tile_mpp,
            "tissue_mm2": self.tissue_mm2,
            "tiles": tiles,
            **{name: float(count / tiles) if tiles else np.nan for name, count in shares.items()},
            "unreadable_tiles": int((self.answers.status == UNREADABLE).sum()),
        }

    def sentence(self) -> str:
        if not len(self.answers):
            return "Its tissue does not fill a tile." if self.tissue_mm2 else "No tissue was found."
        summary, names = self.summary(), list(reversed(self.by_diagnosis(self._called())))
        called = ", ".join(
            f"{summary[f'called_{name}']:.0%} called {name} ({summary[f'share_{name}']:.0%} ok)" for name in names
        )
        tissue = f"{self.tissue_mm2:.3g} mm² of tissue in {summary['tiles']:,} tiles"
        return f"{tissue}: {called}, and {1 - self.answers.familiar.mean():.0%} unfamiliar or unreadable."

    def tile(self, row: int) -> ImageRef:
        x, y, width, height = self.boxes[row].tolist()
        return ImageRef(str(self.path), region=Region(x, y, width, height, self.tile_shape))

    def grid(self, values: Vector) -> Matrix:
        """A value for each tile, in its place. Zero where there is no tissue."""
        grid = np.zeros((len(self.edges[1]) - 1, len(self.edges[0]) - 1))
        grid[self.cells] = values
        return grid

    def most_suspicious(self, probabilities: Vector, count: int) -> Indices:
        """The likeliest tiles, among those that are like the training images."""
        familiar = np.flatnonzero(self.answers.familiar)
        return familiar[np.argsort(-probabilities[familiar], kind="stable")[:count]]

    def _called(self, doubtful: bool = False) -> Indices:
        counted = self.answers.familiar if doubtful else self.answers.status == OK
        return np.bincount(self.answers.predicted[counted], minlength=len(self.classes))


def map_slide(model: Model, path: Path, name: str, mpp: float | None, tile_mpp: float, compute: Compute) -> SlideMap:
    if not (shape := model.card.image_shape):
        raise OptionError("the model was trained on files of features. Give those of the slides to `predict`.")
    slide = open_slide(path, mpp)
    tiling, file = tissue_tiles(slide, shape, tile_mpp), str(path.absolute())
    images = [ImageRef(file, region=region) for region in tiling.regions]
    answers = model.answer_all(images, compute, places=places_of(images))
    assert slide.mpp is not None
    return SlideMap(
        name,
        path,
        slide.mpp,
        tile_mpp,
        shape,
        slide.bounds,
        tiling.tissue_mm2,
        np.array([region[:4] for region in tiling.regions], dtype=np.intp).reshape(-1, 4),
        (tiling.rows, tiling.columns),
        (tiling.x_edges, tiling.y_edges),
        model.card.classes,
        [model.card.diagnoses.get(name, name) for name in model.card.classes],
        answers,
    )
