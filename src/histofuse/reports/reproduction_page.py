"""The forecast, the page and the table of `reproduce`."""

import math

import numpy as np

from histofuse.evaluation.feature_maps import FeatureMap
from histofuse.metrics.curves import Curve
from histofuse.reports import charts
from histofuse.reports.evaluation_page import ROC_AXES, map_figures, training_figures
from histofuse.reports.files import Columns
from histofuse.reports.pages import render
from histofuse.reproduction.records import Forecast, ReproductionResults, TableRecord

COLUMNS = {"published": "As published", "protocol": "Its own protocol", "patients": "New patients"}


def forecast_text(forecast: Forecast) -> str:
    """A line for each row with its time and download, and then the totals."""
    rows = forecast["rows"]
    names = [f"Table {row['table']}: {row['name']}" for row in rows]
    costs = [
        f"not run: {row['reason']}"
        if "reason" in row
        else f"{_duration(row['seconds']):>7}  {_download(row['download_bytes'])}"
        for row in rows
    ]
    width = max(map(len, names))
    total = (
        f"Expect about {_duration(forecast['expected_seconds'])} on this CPU and "
        f"{_download(forecast['download_bytes'])}, less whatever is cached. Rows that share work count it once."
    )
    return "\n".join([*(f"{name:<{width}}  {cost}" for name, cost in zip(names, costs, strict=True)), total])


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{math.ceil(seconds)} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.0f} h"


def _download(size: int) -> str:
    return f"{size / 1e6:,.0f} MB to download" if size else "nothing to download"


def reproduction_page(result: ReproductionResults, maps: list[FeatureMap], command: str) -> str:
    figures = {table["name"]: _figures(table) for table in result["tables"]}
    return render(
        "reproduction",
        m=result,
        COLUMNS=COLUMNS,
        figures=figures,
        maps=map_figures(maps, result["data"]),
        command=command,
    )


def reproduction_columns(result: ReproductionResults) -> Columns:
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


def _figures(table: TableRecord) -> dict[str, str]:
    rows, runs = table["rows"], {name: run for name, run in table["runs"].items() if "roc" in run}
    figures = {}
    for part in dict.fromkeys(row["part"] for row in rows):
        own = [row for row in rows if row["part"] == part]
        series = {title: [row["columns"][column] for row in own] for column, title in COLUMNS.items()}
        figures[f"Image accuracy, {part}"] = charts.intervals(
            [row["name"] for row in own], series, f"Image accuracy, %, {part}"
        )
    curves = [
        (f"{name} {line}".strip(), Curve(*map(np.array, points)))
        for name, run in runs.items()
        for line, points in run["roc"].items()
    ]
    for start in range(0, len(curves), 10):
        figures[f"ROC on new patients, {start // 10 + 1}"] = charts.unit_square(
            dict(curves[start : start + 10]), *ROC_AXES, diagonal=True
        )
    for name, run in runs.items():
        if histories := [model["history"] for model in run["models"] if "history" in model]:
            figures[f"Training of {name}"] = training_figures(histories)["loss"]
            figures[f"Errors of {name}"] = charts.histogram(np.array(run["errors"]))
    return figures
