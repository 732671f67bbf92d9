"""A paper's tables in three columns: as published, under its own protocol, and on new patients."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from histofuse.cohort.cohort import Cohort
from histofuse.cohort.loading import load_cohort
from histofuse.cohort.options import DataOptions, SplitOptions
from histofuse.cohort.splits import split_cohort
from histofuse.dataset.dataset import Dataset, extract_dataset
from histofuse.encoders.devices import Hardware
from histofuse.errors import DataError, MissingExtraError, SplitError, WeightsError
from histofuse.evaluation.evaluation import context
from histofuse.evaluation.experiment import Experiment, Protocol
from histofuse.evaluation.feature_maps import FeatureMap, feature_maps
from histofuse.evaluation.out_of_fold import magnifications_of
from histofuse.extraction.options import Compute
from histofuse.method.method import Method, methods_for, require_install, require_weights
from histofuse.metrics.scores import HEADLINE
from histofuse.progress import log
from histofuse.recipe import load_recipe
from histofuse.recipe.schema import Recipe
from histofuse.reproduction.cost import download_bytes, extraction_work, fitting_seconds, megapixels_of
from histofuse.reproduction.paper import Paper, Row, Table
from histofuse.reproduction.records import (
    CachedRun,
    Cell,
    Finished,
    Forecast,
    NotRun,
    ReproductionResults,
    RowForecast,
    RowRecipe,
    RowRecord,
    ScoredCell,
    TableRecord,
)
from histofuse.reproduction.runs import ALL, run_once

_WHOLE_SET = 0.98  # of the paper's images: the full sets hold a few duplicates that are left out


@dataclass(frozen=True)
class Plan:
    """The rows to run, with their data and splits. Making one runs no network and downloads nothing."""

    paper: Paper
    cohorts: dict[str, Cohort]  # by target
    splits: dict[str, SplitOptions]  # by column
    recipes: dict[str, Recipe]
    compute: Compute

    @classmethod
    def of(
        cls,
        paper: Paper,
        data: str | Path | pd.DataFrame,
        options: DataOptions,
        split: SplitOptions,
        repeats: int | None,
        compute: Compute,
    ) -> "Plan":
        cohorts = {table.target: replace(options, target=table.target) for table in paper.tables}
        loaded = {target: _images_of(data, own) for target, own in cohorts.items()}
        first = next(iter(loaded.values()))
        own = SplitOptions(
            "holdout", repeats=repeats or paper.repeats, seed=split.seed, test_share=paper.test_share, by=paper.by
        )
        fair = {"patients": replace(split, test_share=paper.test_share)} if first.has_patients else {}
        if paper.by != "image" and not first.has_patients:
            raise SplitError(
                f"this paper splits by patient, and {first.name} has no patient ids. Give a patient column."
            )
        for drawn in (own, *fair.values()):  # refuse what can be refused before the long work
            split_cohort(first, drawn)
        recipes = {row.recipe: load_recipe(row.recipe) for table in paper.tables for row in table.rows}
        return cls(paper, loaded, {"protocol": own, **fair}, recipes, compute)

    def forecast(self) -> Forecast:
        """Estimate the time on this machine's CPU, and the download, of each row and of all together."""
        megapixels = megapixels_of(next(iter(self.cohorts.values())).images)
        unavailable = _refusals(self.recipes, require_install)
        rows: list[RowForecast] = []
        usable = []
        for table in self.paper.tables:
            for row in table.rows:
                own = [] if row.recipe in unavailable else [(table, self.recipes[row.recipe])]
                seconds, size = self._cost(own, megapixels)
                rows.append({"table": table.name, "name": row.name, "seconds": seconds, "download_bytes": size})
                if not own:
                    rows[-1]["reason"] = unavailable[row.recipe]
                usable += own
        seconds, size = self._cost(usable, megapixels)
        return {"expected_seconds": seconds, "download_bytes": size, "rows": rows}

    def _cost(self, rows: Sequence[tuple[Table, Recipe]], megapixels: float) -> tuple[float, int]:
        """The seconds and the bytes to download."""
        cohort, cores = next(iter(self.cohorts.values())), self.compute.threads
        work = {piece: seconds for _, own in rows for piece, seconds in extraction_work(own, megapixels).items()}
        seconds = sum(work.values()) * len(cohort) / cores
        splits = sum(split.repeats * (split.folds if split.split == "patient" else 1) for split in self.splits.values())
        for table, recipe in rows:
            models = len(magnifications_of(cohort)) if _by_magnification(table, cohort) else 1
            seconds += splits * models * fitting_seconds(recipe, 0.75 * len(cohort) / models, cores)
        return seconds, download_bytes([recipe for _, recipe in rows])

    def run(self) -> tuple[ReproductionResults, list[FeatureMap]]:
        """Run every row whose weights and extras can be had."""
        unavailable = _refusals(self.recipes, require_weights)
        usable = {name: recipe for name, recipe in self.recipes.items() if name not in unavailable}
        images = next(iter(self.cohorts.values())).images
        methods = dict(zip(usable, methods_for(list(usable.values()), images, self.compute), strict=True))
        blocks = [block for method in methods.values() for block in method.training_blocks()]
        datasets = {target: extract_dataset(cohort, blocks, self.compute) for target, cohort in self.cohorts.items()}
        first = next(iter(datasets.values()))
        experiments = self._experiments(first)
        hardware = next((method.hardware for method in methods.values()), Hardware())
        facts = context(experiments.get("patients") or experiments["protocol"], hardware)
        if "patients" in experiments:
            facts["warnings"] += [f"Under the paper's protocol: {line}" for line in experiments["protocol"].leaks()]
        facts["warnings"] += self._sample_warnings(first.cohort)
        result: ReproductionResults = {
            **facts,
            "title": self.paper.title,
            "protocols": {"patients": "not run: the data has no patient ids"}
            | {column: own.describe() for column, own in experiments.items()},
            "tables": [self._table(table, datasets[table.target], methods, unavailable) for table in self.paper.tables],
        }
        return result, feature_maps(first, [methods[name] for name in self.paper.mapped if name in methods])

    def _experiments(self, dataset: Dataset, by_magnification: bool = False) -> dict[str, Experiment]:
        """By column. Batches give no column for new patients."""
        return {
            column: Experiment.of(dataset, Protocol(split, by_magnification))
            for column, split in self.splits.items()
            if column != "patients" or not dataset.ids_are_batches
        }

    def _sample_warnings(self, cohort: Cohort) -> list[str]:
        if cohort.layout not in self.paper.layouts:
            return ["This is not the paper's data set, so our figures cannot be compared with the published ones."]
        if len(cohort) < _WHOLE_SET * self.paper.images:
            return [
                f"This is only a sample: {len(cohort):,} images, where the paper used {self.paper.images:,}. "
                "Our figures are noisy and likely lower for that, and neither confirm nor refute the published ones."
            ]
        return []

    def _table(
        self, table: Table, dataset: Dataset, methods: dict[str, Method], unavailable: dict[str, str]
    ) -> TableRecord:
        experiments = self._experiments(dataset, _by_magnification(table, dataset.cohort))
        rows: list[RowRecord] = []
        runs: dict[str, Finished | NotRun] = {}
        for row in table.rows:
            recipe: RowRecipe = {"recipe": row.recipe, "published_seconds": row.seconds}
            results = {}
            if method := methods.get(row.recipe):
                log.info("Table %s: %s", table.name, row.name)
                results = {column: run_once(experiment, method) for column, experiment in experiments.items()}
                roc = results["patients"]["measured"]["roc"] if "patients" in results else {}
                finished: Finished = {**results["protocol"]["measured"], "roc": roc, **recipe}
                runs[row.name] = finished
            else:
                runs[row.name] = NotRun(reason=unavailable[row.recipe], **recipe)
            rows += self._rows(table, row, dataset, results)
        return {"name": table.name, "title": table.title, "rows": rows, "runs": runs}

    def _rows(self, table: Table, row: Row, dataset: Dataset, results: dict[str, CachedRun]) -> Iterator[RowRecord]:
        cohort, of_patients = dataset.cohort, dataset.id_kind == "patient"
        published_parts = [ALL] if table.pooled else self.paper.magnifications
        image, patient = (dict(zip(published_parts, values, strict=False)) for values in (row.image, row.patient))
        for part in magnifications_of(cohort) if _by_magnification(table, cohort) and not table.pooled else [ALL]:
            published: Cell = {
                "value": image[part] / 100 if part in image else None,
                "text": f"{image[part]:g}" if part in image else "none",
                "detail": f"patient accuracy {patient[part]:g}" if part in patient and of_patients else "",
            }
            images = len(cohort) if part == ALL else int((cohort.table["magnification"] == part).sum())
            ours = {column: _cell(results.get(column), part, of_patients) for column in ("protocol", "patients")}
            yield {"name": row.name, "part": part, "images": images, "columns": {"published": published, **ours}}


def _images_of(data: str | Path | pd.DataFrame, options: DataOptions) -> Cohort:
    """The cohort with no bags: each tile of a slide takes its label."""
    cohort = load_cohort(data, options)
    if not cohort.has_pixels:
        raise DataError(
            f"{cohort.name} lists bags of features, and the papers' methods start from images. "
            "Give the images or slides, or use evaluate."
        )
    return replace(cohort, table=cohort.table.assign(bag=""))


def _refusals(recipes: dict[str, Recipe], require: Callable[[Recipe], None]) -> dict[str, str]:
    """Why each recipe that fails a check cannot run."""
    reasons = {}
    for name, recipe in recipes.items():
        try:
            require(recipe)
        except (MissingExtraError, WeightsError) as error:
            reasons[name] = " ".join(str(error).split())
    return reasons


def _by_magnification(table: Table, cohort: Cohort) -> bool:
    return table.by_magnification and bool((cohort.table["magnification"] != "").all())


def _cell(result: CachedRun | None, part: str, of_patients: bool) -> Cell | ScoredCell:
    if not result or part not in result["parts"]:
        return {"value": None, "text": "not estimable" if result else "not run", "detail": ""}
    own = result["parts"][part]
    accuracy, each = own["scores"]["image_accuracy"], 100 * np.array(own["each_repeat"])
    value, low, high = accuracy["value"], accuracy["low"], accuracy["high"]
    assert value is not None  # a part has at least one image
    interval = "" if low is None or high is None else f" ({100 * low:.0f} to {100 * high:.0f})"
    details = [f"mean of the splits {each.mean():.1f} ± {each.std(ddof=1):.1f}"] if len(each) > 1 else []
    shown = ({"patient_accuracy": "patient accuracy"} if of_patients else {}) | {HEADLINE: "balanced", "auc": "AUC"}
    for name, words in shown.items():
        if (score := own["scores"][name]["value"]) is not None:
            details.append(f"{words} {100 * score:.1f}")
    cell: ScoredCell = {**accuracy, **own, "text": f"{100 * value:.1f}{interval}", "detail": ", ".join(details)}
    return cell
