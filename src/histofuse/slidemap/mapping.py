"""One slide's tiles, answered."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from histofuse.arrays import Indices, Mask, Matrix, Vector
from histofuse.cohort.bags import Tiles
from histofuse.cohort.names import counted, printable
from histofuse.cohort.places import places_of
from histofuse.errors import OptionError
from histofuse.extraction.options import Compute
from histofuse.images.ref import ImageRef, Region
from histofuse.images.slide import open_slide
from histofuse.images.tiling import Tiling, tissue_tiles
from histofuse.model.answers import OK, UNCERTAIN, UNREADABLE, Answers
from histofuse.model.bags import BagAnswer, answer_tiles
from histofuse.model.model import Model
from histofuse.model.regions import peak
from histofuse.parallel import one_thread_each
from histofuse.slidemap.outlines import Outline, connected_outlines

EVIDENCE = "evidence for the slide's diagnosis, with no error bound"


@dataclass(frozen=True, repr=False)
class SlideMap:
    """`boxes` has each tile's x, y, width and height at full resolution, and `cells` its row and column in the grid.

    From a model of bags, `diagnosis` is the slide's one answer, and `answers` holds the tiles' evidence for it.
    """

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
    strides: tuple[float, float]
    overlap: float
    classes: list[str]
    diagnoses: list[str]  # of each class, which may be a subtype
    positive: list[str]
    answers: Answers
    diagnosis: Answers | None = None
    patient: str = ""

    @property
    def has_subtypes(self) -> bool:
        return self.diagnoses != self.classes

    @property
    def areas(self) -> Vector:
        """Each tile's part of the slide in mm². Where tiles overlap, no part counts twice."""
        widths, heights = (np.diff(edges) * self.mpp / 1000 for edges in self.edges)
        return np.asarray(heights[self.cells[0]] * widths[self.cells[1]])

    @property
    def calls(self) -> Mask:
        """Each familiar tile's class, marked in a (tiles, classes) array."""
        chosen = self.answers.predicted[:, None] == np.arange(len(self.classes))
        return np.asarray(chosen & self.answers.familiar[:, None])

    @cached_property
    def findings(self) -> dict[str, Mask]:
        """The classes that make up each kind of region: the positive ones together, or else each by itself."""
        positive = np.isin(self.classes, self.positive)
        if not positive.any():
            return dict(zip(self.classes, np.eye(len(self.classes), dtype=bool), strict=True))
        names = self.positive if len(self.positive) == 1 else np.unique(np.array(self.diagnoses)[positive])
        return {" or ".join(names): positive}

    @cached_property
    def regions(self) -> list[Outline]:
        """The connected regions of tiles that are called a finding, uncertain ones included, from the largest down."""
        called = self.calls
        outlines = [
            outline
            for name, members in self.findings.items()
            for outline in connected_outlines(name, self.grid(called @ members) > 0, self.edges, self.mpp)
        ]
        return sorted(outlines, key=lambda outline: -outline.area_mm2)

    def by_diagnosis(self, values: Matrix) -> dict[str, Vector]:
        """From a column for each class, the sum for each diagnosis."""
        names = sorted(set(self.diagnoses)) if self.has_subtypes else self.classes
        return {name: values[..., np.array(self.diagnoses) == name].sum(axis=-1) for name in names}

    def columns(self) -> dict[str, Vector]:
        """As in <name>.tiles.csv."""
        place = dict(zip(("x", "y", "width", "height"), self.boxes.T, strict=True))
        return place | {"path": np.full(len(self.boxes), str(self.path), object)} | self.answers.columns(self.classes)

    def region_columns(self) -> dict[str, Vector]:
        """As in <name>.regions.csv."""
        left, top, right, bottom = np.array([own.shape.bounds for own in self.regions], int).reshape(-1, 4).T
        return {
            "region": np.arange(len(self.regions)) + 1,
            "class": np.array([own.name for own in self.regions], object),
            **{
                name: np.array([getattr(own, name) for own in self.regions])
                for name in ("area_mm2", "diameter_mm", "tiles")
            },
            "x": left,
            "y": top,
            "width": right - left,
            "height": bottom - top,
        }

    def summary(self) -> dict[str, Any]:
        """As in summary.csv."""
        diagnosis = self.diagnosis.columns(self.classes) if self.diagnosis else {}
        return {
            "slide": self.name,
            "path": printable(os.path.abspath(self.path)),
            **({"patient": self.patient} if self.patient else {}),
            **{name: column.item() for name, column in diagnosis.items()},
            "mpp": self.mpp,
            "tile_mpp": self.tile_mpp,
            "overlap": self.overlap,
            **pooled_figures([self]),
        }

    def sentence(self) -> str:
        """Sum up the slide in words: its diagnosis or its shares, then its regions."""
        if not len(self.answers):
            return "Its tissue does not fill a tile." if self.tissue_mm2 else "No tissue was found."
        figures = self.summary()
        tissue = f"{self.tissue_mm2:.3g} mm² of tissue in {counted(len(self.answers), 'tile')}"
        regions = "".join(
            f" {counted(count, 'region')} {'with evidence of' if self.diagnosis else 'called'} {name}"
            f"{', the largest' * (count > 1)}: {figures[f'largest_area_mm2_{name}']:.3g} mm², "
            f"{figures[f'largest_diameter_mm_{name}']:.3g} mm across."
            for name in self.findings
            if (count := figures[f"regions_{name}"])
        )
        if self.diagnosis:
            name, status, reason = figures["predicted"], figures["status"], figures["reason"]
            answer = f"The slide is called {name} ({figures[f'p_{name}']:.1%})" if name else "The slide has no answer"
            return f"{answer}, {status}{f': {reason}' * bool(reason)}. It has {tissue}.{regions}"
        called = ", ".join(
            f"{figures[f'called_{name}']:.0%} called {name} ({figures[f'share_{name}']:.0%} ok)"
            for name in reversed(self.by_diagnosis(self.answers.probabilities))
        )
        others = np.average(~self.answers.familiar, weights=self.areas)
        return f"{tissue}: {called}, and {others:.0%} unfamiliar or unreadable.{regions}"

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


def pooled_figures(maps: Sequence[SlideMap]) -> dict[str, Any]:
    """Sum up one model's maps of some slides. Of the tiled area, `share_` is the `ok` part and `called_` any call."""
    first, answers = maps[0], Answers.joined([own.answers for own in maps])
    areas = np.concatenate([own.areas for own in maps])

    def share(marked: Mask) -> Any:
        return areas @ marked / areas.sum() if len(areas) else np.full(marked.shape[1:], np.nan)

    def named(prefix: str, values: dict[str, Any]) -> dict[str, float]:
        return {prefix + name: float(value) for name, value in values.items()}

    calls = np.concatenate([own.calls for own in maps])
    figures = {"tissue_mm2": sum(own.tissue_mm2 for own in maps), "tiles": len(answers)}
    called = named("called_", first.by_diagnosis(share(calls)))
    if first.diagnosis:  # evidence is never ok, and the diagnosis stands where the peak would
        figures |= called
    else:
        sure = share(calls & (answers.status == OK)[:, None])
        figures |= named("share_", first.by_diagnosis(sure) | {"not_judged": share(answers.status != OK)}) | called
        if first.has_subtypes:
            figures |= named("subtype_share_", dict(zip(first.classes, sure, strict=True)))
        layers = dict(zip(first.classes, answers.probabilities.T, strict=True))
        layers |= first.by_diagnosis(answers.probabilities)
        peaks = peak(np.column_stack(list(layers.values())), answers.familiar)
        figures |= named("peak_", dict(zip(layers, peaks, strict=True)))
    figures["unreadable_tiles"] = int((answers.status == UNREADABLE).sum())
    for name in first.findings:
        sizes = [(one.area_mm2, one.diameter_mm) for own in maps for one in own.regions if one.name == name]
        area, diameter = max(sizes, default=(0.0, 0.0))
        figures |= {f"regions_{name}": len(sizes), f"largest_area_mm2_{name}": area}
        figures[f"largest_diameter_mm_{name}"] = diameter
    return figures


def map_slide(
    model: Model, path: Path, name: str, mpp: float | None, tile_mpp: float, overlap: float, compute: Compute
) -> SlideMap:
    """Cut a slide into tiles at `tile_mpp` and answer them. `mpp` takes the place of the slide's own scale."""
    card, slide, file = model.card, open_slide(path, mpp), str(path.absolute())
    assert card.image_shape
    assert slide.mpp
    tiling, diagnosis = tissue_tiles(slide, card.image_shape, tile_mpp, overlap), None
    if card.bags is None:
        images = [ImageRef(file, region=region) for region in tiling.regions]
        answers = model.answer_all(images, compute, places=places_of(images))
    else:
        bag = _as_bag(model, file, tiling, compute)
        answers = _evidence(model, bag.evidence)
        if overlap:  # the diagnosis comes from tiles such as the model was trained on, so overlap cannot change it
            bag = _as_bag(model, file, tissue_tiles(slide, card.image_shape, tile_mpp), compute)
        diagnosis = bag.answer
    return SlideMap(
        name,
        path,
        slide.mpp,
        tile_mpp,
        card.image_shape,
        slide.bounds,
        tiling.tissue_mm2,
        np.array([region[:4] for region in tiling.regions], dtype=np.intp).reshape(-1, 4),
        (tiling.rows, tiling.columns),
        (tiling.x_edges, tiling.y_edges),
        tiling.strides,
        overlap,
        card.classes,
        [card.diagnoses.get(name, name) for name in card.classes],
        card.positive,
        answers,
        diagnosis,
    )


def require_pixels(model: Model) -> None:
    if not model.card.image_shape:
        raise OptionError("the model was trained on files of features. Give those of the slides to `predict`.")


def _as_bag(model: Model, file: str, tiling: Tiling, compute: Compute) -> BagAnswer:
    images = [ImageRef(file, region=region) for region in tiling.regions]
    with one_thread_each():
        (bag,) = answer_tiles(model, [Tiles([file] * len(images), images, places_of(images))], compute)
    return bag


def _evidence(model: Model, evidence: Matrix) -> Answers:
    probabilities, count = evidence.astype(float), len(evidence)
    predicted = model.predictor.decide(probabilities)
    answers = Answers(probabilities, predicted, np.full(count, UNCERTAIN, object), np.full(count, EVIDENCE, object))
    answers.mark_unreadable(dict.fromkeys(np.flatnonzero(np.isnan(evidence[:, 0])).tolist(), "it cannot be read"))
    return answers
