"""Plots, as SVG that a page can hold. No pyplot, so no window and no global figure."""

import io
import textwrap
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Concatenate, Generic, ParamSpec

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from histofuse.arrays import Indices, Matrix, Vector
from histofuse.metrics.curves import Curve
from histofuse.reports.pictures import data_address

P = ParamSpec("P")

COLOURS = [
    "#7b2d8e",
    "#e69f00",
    "#0072b2",
    "#009e73",
    "#d55e00",
    "#56b4e9",
    "#cc79a7",
    "#555555",
    "#8c6d31",
    "#17becf",
]
_STYLING = threading.Lock()  # the style belongs to the process, so overlapping calls must take turns
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "histofuse",
    "text.parse_math": False,  # a label may hold dollar signs
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=COLOURS),
    "legend.frameon": False,
    "legend.fontsize": 8,
}


@dataclass(frozen=True)
class Chart(Generic[P]):
    """`draw` draws on axes. Calling the chart gives the picture alone. Sizes are in inches."""

    draw: Callable[Concatenate[Axes, P], None]
    width: float
    height: float
    left: float

    def __call__(self, *arguments: P.args, **keywords: P.kwargs) -> str:
        with _STYLING, matplotlib.rc_context(_STYLE):
            figure = Figure((self.width, self.height))
            self.draw(figure.add_subplot(), *arguments, **keywords)
            wide, tall = figure.get_size_inches()  # fixed margins: a layout engine would draw everything twice
            figure.subplots_adjust(self.left / wide, 0.5 / tall, 1 - 0.15 / wide, 1 - 0.1 / tall)
            figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
        return data_address("image/svg+xml", svg.getvalue())


def _chart(
    width: float, height: float = 3.3, left: float = 0.6
) -> Callable[[Callable[Concatenate[Axes, P], None]], Chart[P]]:
    return lambda draw: Chart(draw, width, height, left)


def shortened(label: str, most: int = 44) -> str:
    return label if len(label) <= most else f"{label[: most // 3]}…{label[-(2 * most // 3) :]}"


def legend(axes: Axes, handles: Sequence[Any], labels: Iterable[str], where: Any = "best") -> None:
    # Matplotlib leaves out a label that starts with an underscore.
    axes.legend(handles, [f" {shortened(label)}" for label in labels], loc=where, frameon=False, fontsize=8)


@_chart(3.9)
def unit_square(
    axes: Axes, lines: Mapping[str, Curve], across: str, up: str, diagonal: bool = False, marked: bool = False
) -> None:
    if diagonal:
        axes.plot([0, 1], [0, 1], color="#bbbbbb", linestyle=":", linewidth=1)
    handles = [axes.plot(*curve, marker="o" if marked else None, markersize=4)[0] for curve in lines.values()]
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=across, ylabel=up)
    if len(lines) > 2:  # beside the curves, where it hides none
        axes.figure.set_figwidth(7.0)  # type: ignore[union-attr]
        axes.set_box_aspect(0.86)
        axes.set_anchor("W")
        legend(axes, handles, lines, (1.02, 0))
    elif len(lines) > 1:
        legend(axes, handles, lines, "lower right" if diagonal else "lower left")


@_chart(3.9)
def epochs(axes: Axes, histories: Sequence[Sequence[Mapping[str, Any]]], keys: Mapping[str, str], up: str) -> None:
    """A line for each model and key."""
    handles = {}
    for history in histories:
        for colour, (key, label) in zip(COLOURS, keys.items(), strict=False):
            values = np.array([epoch[key] for epoch in history], dtype=float)
            (handles[label],) = axes.plot(
                1 + np.arange(len(values)), values, ".-", color=colour, linewidth=1, markersize=3
            )
    axes.set(xlabel="Epoch", ylabel=up)
    axes.locator_params(axis="x", integer=True)
    legend(axes, list(handles.values()), handles)


@_chart(3.9)
def histogram(axes: Axes, counts: Vector) -> None:
    axes.stairs(counts, np.linspace(-1, 1, len(counts) + 1), fill=True)
    axes.set(xlabel="Target minus output, on test images", ylabel="Outputs")


@_chart(7.8, left=3.2)
def intervals(axes: Axes, rows: Sequence[str], series: Mapping[str, Sequence[Mapping[str, Any]]], across: str) -> None:
    """A dot and its interval, in percent, for each row of each series."""
    axes.figure.set_figheight(0.9 + len(rows) * (0.17 + 0.11 * len(series)) + 0.2 * len(series))  # type: ignore[union-attr]
    handles = []
    for number, estimates in enumerate(series.values()):
        value, low, high = (
            100 * np.array([own.get(key) for own in estimates], dtype=float) for key in ("value", "low", "high")
        )
        place = np.arange(len(rows)) + 0.22 * (number - (len(series) - 1) / 2)
        handles.append(
            axes.errorbar(value, place, xerr=(value - low, high - value), fmt="o", markersize=4, linewidth=1)
        )
    labels = [textwrap.fill(shortened(row, 90), 48) for row in rows]
    axes.set(
        yticks=range(len(rows)),
        yticklabels=labels,
        ylim=(len(rows) - 0.5, -0.5 - 0.9 * (len(series) > 1)),
        xlabel=across,
    )
    axes.tick_params(axis="y", labelsize=8)
    axes.grid(axis="x", color="#eeeeee")
    if len(series) > 1:
        axes.legend(
            handles,
            list(series),
            loc="upper center",
            ncols=len(series),
            borderaxespad=0,
            columnspacing=1,
            frameon=False,
            fontsize=8,
        )


@_chart(5.2, left=2.3)
def boxes(axes: Axes, names: Sequence[str], values: Matrix, targets: Indices, classes: Sequence[str]) -> None:
    present, handles = np.unique(targets), []
    for number, label in enumerate(present):
        places = np.arange(len(names)) + 0.8 * ((number + 0.5) / len(present) - 0.5)
        style: Any = {"widths": 0.7 / len(present), "patch_artist": True, "showfliers": False, "showcaps": False}
        fill = {"facecolor": COLOURS[label % len(COLOURS)], "linewidth": 0}
        drawn = axes.boxplot(
            values[targets == label],
            positions=places,
            orientation="horizontal",
            manage_ticks=False,
            boxprops=fill,
            medianprops={"color": "white"},
            **style,
        )
        handles.append(drawn["boxes"][0])
    axes.set(
        yticks=range(len(names)), yticklabels=[shortened(name, 38) for name in names], ylim=(len(names) - 0.5, -1.4)
    )
    axes.set_xlabel("Standard deviations")
    axes.tick_params(axis="y", labelsize=7)
    axes.legend(handles, [f" {classes[label]}" for label in present], loc="upper center", ncols=2, borderaxespad=0)


@_chart(3.0, left=0.1)
def scatter(axes: Axes, points: Matrix, groups: Indices, across: str, names: Sequence[str] = ()) -> None:
    """Without `names`, the groups are many, and share a colour wheel."""
    x, y = points.T
    if names:
        present = np.unique(groups)
        colours = [COLOURS[label % len(COLOURS)] for label in present]
        handles = [
            axes.scatter(x[groups == g], y[groups == g], s=9, color=c, linewidths=0)
            for g, c in zip(present, colours, strict=True)
        ]
        legend(axes, handles, [names[label] for label in present])
    else:
        axes.scatter(x, y, s=9, c=(groups * 0.618034) % 1, cmap="turbo", linewidths=0)
    axes.set(xticks=[], yticks=[], xlabel=across)
    axes.spines[:].set_visible(False)
