"""What the commands print. Users' text is never read as markup."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from histofuse.errors import listing
from histofuse.metrics.scores import HEADLINE, titles_for
from histofuse.reports.numbers import estimate_text, score_text, unit_of

if TYPE_CHECKING:
    from histofuse.model.predictions import Predictions

Json = Mapping[str, Any]

_BASELINES = {"colour-only": "Colour", "majority": "Majority"}
_SHOWN = (HEADLINE, "patient_accuracy", "image_accuracy", "auc", "sensitivity", "specificity")


def show_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(line)


def show_ending(written: Path, unreadable: Sequence[Mapping[str, str]]) -> None:
    if unreadable:
        lines = listing([f"{image['path']}  {image['reason']}" for image in unreadable], 30)
        print(f"{len(unreadable):,} could not be read:\n{lines}", file=sys.stderr)
    print(f"Wrote {written}")


def show_evaluation(metrics: Json) -> None:
    own, baselines = (
        metrics["overall"]["scores"],
        {name: metrics["baselines"][name] for name in _BASELINES if metrics["baselines"][name]},
    )
    titles = titles_for(metrics["data"]["ids"], metrics["data"]["unit"])
    rows = [
        [titles[name] + unit_of(name), estimate_text(own[name], name)]
        + [score_text(baselines[baseline]["scores"][name]["value"], name) for baseline in baselines]
        for name in _SHOWN
        if name in titles
    ]
    _table(["", "Model (95% interval)", *map(_BASELINES.__getitem__, baselines)], rows)
    if alone := metrics["without_context"]:
        score, auc = (estimate_text(alone["scores"][name], name) for name in (HEADLINE, "auc"))
        print(f"Tiles' neighbours count in these scores. Each tile by itself scores {score}, with an AUC of {auc}.")
    for kind, stressed in metrics["stress"].items():
        print(
            f"With {kind} test images it moves by {estimate_text(stressed['change'][HEADLINE], HEADLINE, True)} points."
        )
    if metrics["stress"]:
        print("Those are mild changes. Another laboratory can cost far more: measure that with --test.")
    _conclusion(metrics)


def show_comparison(metrics: Json) -> None:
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
    _table(["Recipe", "Balanced, %", "From the best", "AUC", "ms"], rows)
    _conclusion(metrics)
    print(metrics["nested_summary"])


def show_reproduction(result: Json) -> None:
    for table in result["tables"]:
        print(f"{table['title']}: image accuracy, %")
        rows = [
            [row["name"], row["part"], *(cell["text"] for cell in row["columns"].values())] for row in table["rows"]
        ]
        _table(["", "", "Published", "Its protocol", "New patients"], rows)
    show_lines(result["warnings"])


def show_predictions(predictions: "Predictions", out: Path) -> None:
    model, columns = predictions.model, predictions.columns()
    pairs = zip(columns["predicted"].tolist(), columns["status"].tolist(), strict=True)
    kinds = Counter(f"{name} ({status})" if status in ("ok", "uncertain") else status for name, status in pairs)
    counts = ", ".join(f"{count:,} {kind}" for kind, count in sorted(kinds.items()))
    show_lines([*model.statements(), f"{'Slides' if predictions.bags else 'Images'}: {counts}."])
    if shift := model.predictor.familiarity.shifts(predictions.answers)[0]:
        print(f"No answer is ok: {shift}.")
    if predictions.patients:
        print(f"One answer for each patient is in {out.with_suffix('.patients.csv')}")


def _conclusion(metrics: Json) -> None:
    meanings = [f"'{label}' means {meaning}." for label, meaning in metrics["data"]["meanings"].items()]
    tested = f"Tested on {metrics['split']['description']}."
    show_lines([*meanings, *metrics["notes"], tested, metrics["summary"], metrics["verdict"], *metrics["warnings"]])


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    columns = [
        Column(heading, justify="right" if place else "left", overflow="fold") for place, heading in enumerate(headings)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*row)
    Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 160).print(table)
