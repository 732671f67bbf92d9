"""A result in a few lines and a table: what the terminal prints, and what a notebook shows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from histofuse.metrics.scores import HEADLINE, titles_for
from histofuse.reports.numbers import estimate_text, score_text, unit_of

if TYPE_CHECKING:
    from histofuse.model.predictions import Predictions

Json = Mapping[str, Any]

MOST_ROWS = 10
_BASELINES = {"colour-only": "Colour", "majority": "Majority"}
_SHOWN = (HEADLINE, "patient_accuracy", "image_accuracy", "auc", "sensitivity", "specificity")


class Grid(NamedTuple):
    """A table of text."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""


class Overview(NamedTuple):
    grids: Sequence[Grid] = ()
    lines: Sequence[str] = ()
    warnings: Sequence[str] = ()


def of_evaluation(metrics: Json) -> Overview:
    own = metrics["overall"]["scores"]
    baselines = {
        title: scored["scores"] for name, title in _BASELINES.items() if (scored := metrics["baselines"][name])
    }
    titles = titles_for(metrics["data"]["ids"], metrics["data"]["unit"])
    rows = [
        [titles[name] + unit_of(name), estimate_text(own[name], name)]
        + [score_text(scores[name]["value"], name) for scores in baselines.values()]
        for name in _SHOWN
        if name in titles
    ]
    lines = []
    if alone := metrics["without_context"]:
        score, auc = (estimate_text(alone["scores"][name], name) for name in (HEADLINE, "auc"))
        lines.append(
            f"Tiles' neighbours count in these scores. Each tile by itself scores {score}, with an AUC of {auc}."
        )
    if slides := metrics["by_slide"]:
        auc = estimate_text(slides["auc"], "auc")
        lines.append(f"Those score tiles. By their peaks, the {len(slides['slides']):,} slides have an AUC of {auc}.")
    for kind, stressed in metrics["stress"].items():
        lines.append(
            f"With {kind} test images it moves by {estimate_text(stressed['change'][HEADLINE], HEADLINE, True)} points."
        )
    if metrics["stress"]:
        lines.append("Those are mild changes. Another laboratory can cost far more: measure that with --test.")
    grid = Grid(["", "Model (95% interval)", *baselines], rows)
    return Overview([grid], lines + _conclusion(metrics), metrics["warnings"])


def of_comparison(metrics: Json) -> Overview:
    rows = [
        [
            row["name"],
            score_text(row["scores"][HEADLINE]["value"], HEADLINE),
            estimate_text(row["against_best"][HEADLINE], HEADLINE, signed=True) if place else "",
            score_text(row["scores"]["auc"]["value"], "auc"),
            f"{row['milliseconds_per_image']:.1f}" if row["milliseconds_per_image"] else "",
        ]
        for place, row in enumerate(metrics["ranking"])
    ]
    grid = Grid(["Recipe", "Balanced, %", "From the best", "AUC", "ms"], rows)
    return Overview([grid], [*_conclusion(metrics), metrics["nested_summary"]], metrics["warnings"])


def of_reproduction(result: Json) -> Overview:
    grids = [
        Grid(
            ["", "", "Published", "Its protocol", "New patients"],
            [[row["name"], row["part"], *(cell["text"] for cell in row["columns"].values())] for row in table["rows"]],
            f"{table['title']}: image accuracy, %",
        )
        for table in result["tables"]
    ]
    return Overview(grids, warnings=result["warnings"])


def of_audit(facts: Json) -> Overview:
    return Overview(lines=[finding["text"] for finding in facts["findings"]], warnings=facts["warnings"])


def of_predictions(predictions: "Predictions") -> Overview:
    model = predictions.model
    shift = model.predictor.familiarity.shifts(predictions.answers)[0]
    warnings = [f"No answer is ok: {shift}."] if shift else []
    return Overview(lines=[*model.statements(), answer_counts(predictions)], warnings=warnings)


def answer_counts(predictions: "Predictions") -> str:
    """Count the answers of each kind, in a sentence."""
    columns = predictions.columns()
    pairs = zip(columns["predicted"].tolist(), columns["status"].tolist(), strict=True)
    kinds = Counter(f"{name} ({status})" if status in ("ok", "uncertain") else status for name, status in pairs)
    counts = ", ".join(f"{count:,} {kind}" for kind, count in sorted(kinds.items()))
    return f"{'Slides' if predictions.bags else 'Images'}: {counts}."


def left_out(unreadable: Sequence[object]) -> str:
    return f" {len(unreadable):,} could not be read." if unreadable else ""


def first_rows(columns: Mapping[str, Any]) -> Grid:
    """Give the start of a table."""
    cells = [
        [f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in column[:MOST_ROWS]]
        for column in columns.values()
    ]
    count = len(next(iter(columns.values())))
    title = f"The first {MOST_ROWS} of {count:,} rows" * (count > MOST_ROWS)
    return Grid(list(columns), list(zip(*cells, strict=True)), title)


def _conclusion(metrics: Json) -> list[str]:
    meanings = [f"'{label}' means {meaning}." for label, meaning in metrics["data"]["meanings"].items()]
    tested = f"Tested on {metrics['split']['description']}."
    return [*meanings, *metrics["notes"], tested, metrics["summary"], metrics["verdict"]]
