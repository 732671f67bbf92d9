"""The figure of each result's `plot`. Neither pyplot nor rcParams is touched, so the caller's own style applies."""

import io
import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from histofuse.arrays import Matrix
from histofuse.cohort.polarity import positive_classes
from histofuse.images.reading import read_image
from histofuse.images.slide import open_slide
from histofuse.metrics.scores import HEADLINE, titles_for
from histofuse.model.answers import OK, UNCERTAIN, UNFAMILIAR
from histofuse.reports import charts
from histofuse.reports.charts import COLOURS, legend, shortened
from histofuse.reports.overviews import answer_counts

if TYPE_CHECKING:
    from histofuse.evaluation.evaluation import Evaluation
    from histofuse.explanation.explanation import Explanation
    from histofuse.model.model import Model
    from histofuse.model.predictions import Predictions
    from histofuse.slidemap.mapping import SlideMap

Json = Mapping[str, Any]

_MOST_PICTURES = 6
_FAINTEST_HEAT = 2.0  # log-odds: weak evidence must not be stretched until it looks strong
_LETTERS_AN_INCH = 14


class NotebookFigure(Figure):
    """A figure that a notebook shows although pyplot does not know of it."""

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()


@contextmanager
def _panels(count: int, across: int, size: tuple[float, float], caption: Sequence[str]) -> Iterator[list[Axes]]:
    """Yield the axes of a new figure. `size` is that of each, in inches."""
    across = min(across, count)
    figure, down = NotebookFigure(layout="constrained"), math.ceil(count / across)
    panels = [figure.add_subplot(down, across, number + 1) for number in range(count)]
    for axes in panels:
        axes.set_prop_cycle(color=COLOURS)
        axes.spines[["top", "right"]].set_visible(False)
    yield panels
    width = max(6, across * size[0])
    words = textwrap.fill(" ".join(caption), round(width * _LETTERS_AN_INCH))
    figure.suptitle(words, x=0.01, horizontalalignment="left", fontsize=9)
    figure.set_size_inches(width, down * size[1] + 0.16 * len(words.splitlines()))
    for text in figure.findobj(Text):
        text.set_parse_math(False)  # a label may hold dollar signs


def _figure_of(panels: Sequence[Axes]) -> Figure:
    return cast(Figure, panels[0].figure)


def _caption(metrics: Json) -> list[str]:
    tested = f"Data: {metrics['data']['name']}, tested on {metrics['split']['description']}."
    return [tested, metrics["summary"], *metrics["warnings"]]


def of_evaluation(evaluation: "Evaluation") -> Figure:
    curves = evaluation.curves
    with _panels(2, 2, (4.2 + 2 * (len(curves["roc"]) > 2), 3.8), _caption(evaluation.metrics)) as panels:
        charts.unit_square.draw(panels[0], curves["roc"], "False-positive rate", "Sensitivity", diagonal=True)
        charts.unit_square.draw(
            panels[1], curves["reliability"], "Stated probability", "How often it was true", diagonal=True, marked=True
        )
    return _figure_of(panels)


def of_comparison(metrics: Json) -> Figure:
    ranking, title = metrics["ranking"], titles_for(metrics["data"]["ids"], metrics["data"]["unit"])[HEADLINE]
    names, scores = [row["name"] for row in ranking], [row["scores"][HEADLINE] for row in ranking]
    with _panels(1, 1, (7.8, 1 + 0.35 * len(ranking)), _caption(metrics)) as panels:
        charts.intervals.draw(panels[0], names, {"": scores}, f"{title}, %, with 95% intervals")
    return _figure_of(panels)


def of_reproduction(result: Json) -> Figure:
    from histofuse.reports.reproduction_page import COLUMNS

    tables = result["tables"]
    height = 1.6 + 0.45 * max(len(table["rows"]) for table in tables)
    with _panels(len(tables), 1, (8.5, height), [f"Data: {result['data']['name']}.", *result["warnings"]]) as panels:
        for axes, table in zip(panels, tables, strict=True):
            rows = table["rows"]
            series = {title: [row["columns"][column] for row in rows] for column, title in COLUMNS.items()}
            charts.intervals.draw(axes, [f"{row['name']}, {row['part']}" for row in rows], series, "Image accuracy, %")
            axes.set_title(shortened(table["title"], 80), fontsize=9)
    return _figure_of(panels)


def of_predictions(predictions: "Predictions") -> Figure:
    answers, classes = predictions.answers, predictions.model.card.classes
    binary = len(classes) == 2
    values = answers.probabilities[:, 1] if binary else answers.probabilities.max(axis=1)
    colours = {OK: COLOURS[0], UNCERTAIN: COLOURS[1], UNFAMILIAR: "#999999"}
    with _panels(1, 1, (6.5, 3.4), [predictions.model.statements()[0], answer_counts(predictions)]) as (axes,):
        parts = [values[answers.status == status] for status in colours]
        axes.hist(parts, bins=20, range=(0, 1), stacked=True, color=list(colours.values()), label=list(colours))
        axes.set_xlabel(f"Probability of {classes[1] if binary else 'the likeliest class'}")
        axes.set_ylabel("Slides" if predictions.bags else "Images")
        axes.locator_params(axis="y", integer=True)
        axes.legend(frameon=False)
    return _figure_of([axes])


def of_model(model: "Model") -> Figure:
    card = model.card
    recalls = dict(zip(card.prevalence, model.predictor.trust.held_out_recalls, strict=False))
    units = "images" if card.bags is None else "slides"
    with _panels(2, 2, (4.2, 1.2 + 0.3 * len(card.classes)), model.statements()[:1]) as panels:
        _bars(panels[0], card.images, f"Training {units}")
        right = {name: 100 * recall for name, recall in recalls.items() if recall is not None}
        _bars(panels[1], right, f"Right on held-out {'patients' if card.patients else 'images'}, %")
        panels[1].set_xlim(0, 100)
    return _figure_of(panels)


def of_audit(facts: Json) -> Figure:
    data, balance = facts["data"], facts["balance"]
    by_patient, caption = (
        balance["by_patient"],
        [f"Data: {data['name']}, with {data['images']:,} images.", *facts["warnings"]],
    )
    with _panels(1 + bool(by_patient), 2, (4.4, 3.2), caption) as panels:
        _bars(panels[0], {name: balance["classes"][name]["images"] for name in data["classes"]}, "Images")
        if by_patient:
            counts = np.array([[own[name] for name in data["classes"]] for own in by_patient.values()])
            tops = counts[np.lexsort((-counts.sum(axis=1), counts.argmax(axis=1)))].cumsum(axis=1).T
            steps = [
                panels[1].stairs(top, baseline=bottom, fill=True) for top, bottom in zip(tops, [0, *tops], strict=False)
            ]
            panels[1].set(xlabel=f"{len(by_patient):,} patients", ylabel="Images", xticks=[], ymargin=0.3)
            legend(panels[1], steps, data["classes"])
    return _figure_of(panels)


def _bars(axes: Axes, values: Mapping[str, float], across: str) -> None:
    axes.barh(range(len(values)), list(values.values()), color=COLOURS[: len(values)] or None)
    axes.set(yticks=range(len(values)), yticklabels=[shortened(name, 24) for name in values], xlabel=across)
    axes.invert_yaxis()


def of_features(values: Matrix, caption: str) -> Figure:
    """`values` is a sample of the rows and columns."""
    with _panels(1, 1, (6.5, 4), [caption]) as (axes,):
        if len(values) > 2 and values.shape[1] > 1:
            spread = values.std(axis=0)
            left, lengths, _ = np.linalg.svd((values - values.mean(axis=0)) / np.where(spread, spread, 1), False)
            axes.scatter(left[:, 0] * lengths[0], left[:, 1] * lengths[1], s=12, linewidths=0)
            axes.set(xlabel="First principal component of the standardised features", ylabel="Second")
        else:
            axes.plot(values.T, ".-", linewidth=1, markersize=3)
            axes.set(xlabel="Feature", ylabel="Value")
    return _figure_of([axes])


def _first(count: int, what: str) -> list[str]:
    return [f"The first {_MOST_PICTURES} of {count:,} {what}."] * (count > _MOST_PICTURES)


def of_explanations(explanations: Sequence["Explanation"]) -> Figure:
    shown = explanations[:_MOST_PICTURES]
    with _panels(2 * len(shown), 4, (3.1, 2.8), _first(len(explanations), "images")) as panels:
        for plain, heated, own in zip(panels[::2], panels[1::2], shown, strict=True):
            image, scale = read_image(own.image), max(_FAINTEST_HEAT, float(np.quantile(np.abs(own.heat), 0.98)))
            whole = plain.imshow(image).get_extent()
            heated.imshow(image.mean(axis=2), cmap="gray", vmin=0, vmax=255)
            heat = heated.imshow(own.heat, "RdBu_r", vmin=-scale, vmax=scale, alpha=0.6, extent=whole)
            heated.figure.colorbar(heat, label=f"Log-odds for {shortened(own.subject, 16)}", shrink=0.8)
            plain.set_title(shortened(own.path, 36), fontsize=9)
            seen = ", seen in training" * own.trained_on
            heated.set_title(f"{own.answer['predicted']} ({own.answer['status']}{seen})", fontsize=9)
            plain.set_axis_off()
            heated.set_axis_off()
    return _figure_of(panels)


def of_slides(maps: Sequence["SlideMap"], statement: str) -> Figure:
    shown = maps[:_MOST_PICTURES]
    caption = [statement, "Unfamiliar tiles are left uncoloured.", *_first(len(maps), "slides")]
    with _panels(max(1, len(shown)), 2, (5.6, 4.4), caption) as panels:
        for axes, own in zip(panels, shown, strict=False):
            left, top, width, height = own.bounds
            axes.imshow(open_slide(own.path).thumbnail(1024), extent=(left, left + width, top + height, top))
            names = positive_classes(own.classes, dict(zip(own.classes, own.diagnoses, strict=True)))
            names = list(names) or own.classes[-1:]
            probabilities = own.grid(own.answers.probabilities @ np.isin(own.classes, names))
            heat = np.ma.masked_where(own.grid(own.answers.familiar) == 0, probabilities)
            if len(own.answers):
                mesh = axes.pcolormesh(*own.edges, heat, cmap="RdBu_r", vmin=0, vmax=1, alpha=0.65)
                axes.figure.colorbar(mesh, label=f"Probability of {shortened(' or '.join(names), 30)}", shrink=0.8)
            axes.set_title(textwrap.fill(f"{shortened(own.name)}: {own.sentence()}", 75), fontsize=8)
            axes.set_axis_off()
    return _figure_of(panels)
