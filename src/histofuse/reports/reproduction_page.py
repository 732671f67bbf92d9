"""The page and the table of `reproduce`."""

from typing import Any

import numpy as np

from histofuse.evaluation.feature_maps import FeatureMap
from histofuse.metrics.curves import Curve
from histofuse.reports import charts
from histofuse.reports.evaluation_page import ROC_AXES, map_figures, training_figures
from histofuse.reports.files import Columns
from histofuse.reports.pages import render

Json = dict[str, Any]

COLUMNS = {"published": "As published", "protocol": "Its own protocol", "patients": "New patients"}


def reproduction_page(result: Json, maps: list[FeatureMap], command: str) -> str:
    figures = {table["name"]: _figures(table) for table in result["tables"]}
    return render(
        "reproduction",
        m=result,
        COLUMNS=COLUMNS,
        figures=figures,
        maps=map_figures(maps, result["data"]),
        command=command,
    )


def reproduction_columns(result: Json) -> Columns:
    rows = [
        {
            "table": table["name"],
            "row": row["name"],
            "part": row["part"],
            **{column: cell["text"] for column, cell in row["columns"].items()},
            "images": row["images"],
        }
        for table in result["tables"]
        for row in table["rows"]
    ]
    return {name: np.array([row[name] for row in rows], dtype=object) for name in rows[0]}


def _figures(table: Json) -> dict[str, str]:
    rows, runs = table["rows"], {name: run for name, run in table["runs"].items() if "reason" not in run}
    figures = {}
    for part in dict.fromkeys(row["part"] for row in rows):
        own = [row for row in rows if row["part"] == part]
        series = {title: [row["columns"][column] for row in own] for column, title in COLUMNS.items()}
        figures[f"Image accuracy, {part}"] = charts.intervals(
            [row["name"] for row in own], series, f"Image accuracy, %, {part}"
        )
    curves = [
        (f"{name} {line}".strip(), Curve(*points)) for name, run in runs.items() for line, points in run["roc"].items()
    ]
    for start in range(0, len(curves), 10):
        figures[f"ROC on new patients, {start // 10 + 1}"] = charts.unit_square(
            dict(curves[start : start + 10]), *ROC_AXES, diagonal=True
        )
    for name, run in runs.items():
        if histories := [model["history"] for model in run["models"] if "history" in model]:
            figures[f"Training of {name}"] = training_figures(histories)["loss"]
            figures[f"Errors of {name}"] = charts.histogram(run["errors"])
    return figures
