"""A paper's tables in three columns: as published, under its own protocol, and on new patients."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from histofuse.cohort.cohort import Cohort
from histofuse.cohort.loading import load_cohort
from histofuse.cohort.options import DataOptions, SplitOptions
from histofuse.cohort.splits import split_cohort
from histofuse.dataset.dataset import Dataset, extract_dataset
from histofuse.encoders.devices import Hardware
from histofuse.errors import SplitError, WeightsError
from histofuse.evaluation.evaluation import context
from histofuse.evaluation.experiment import Experiment, Protocol
from histofuse.evaluation.feature_maps import FeatureMap, feature_maps
from histofuse.evaluation.out_of_fold import magnifications_of
from histofuse.extraction.options import Compute
from histofuse.method.method import Method, methods_for, require_weights
from histofuse.metrics.scores import HEADLINE
from histofuse.progress import log
from histofuse.recipe import load_recipe
from histofuse.reproduction.cost import extraction_seconds, fitting_seconds
from histofuse.reproduction.paper import Paper, Row, Table
from histofuse.reproduction.runs import ALL, Json, run_once

_WHOLE_SET = 0.98  # of the paper's images: the full sets hold a few duplicates that are left out


@dataclass(frozen=True)
class Plan:
    paper: Paper
    cohorts: dict[str, Cohort]  # by target
    splits: dict[str, SplitOptions]  # by column
    methods: dict[str, Method]  # by recipe
    unavailable: dict[str, str]  # why a recipe cannot run
    compute: Compute

    @classmethod
    def of(
        cls,
        paper: Paper,
        data: str | Path,
        options: DataOptions,
        split: SplitOptions,
        repeats: int | None,
        compute: Compute,
    ) -> "Plan":
        cohorts = {table.target: replace(options, target=table.target) for table in paper.tables}
        loaded = {target: load_cohort(data, own) for target, own in cohorts.items()}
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
        unavailable = {}
        for name, recipe in recipes.items():
            try:
                require_weights(recipe)
            except WeightsError as error:
                unavailable[name] = str(error).splitlines()[0]
        usable = {name: recipe for name, recipe in recipes.items() if name not in unavailable}
        methods = dict(zip(usable, methods_for(list(usable.values()), first.images, compute), strict=True))
        return cls(paper, loaded, {"protocol": own, **fair}, methods, unavailable, compute)

    def seconds(self) -> float:
        cohort = next(iter(self.cohorts.values()))
        methods = {name: method.on(self.compute.local) for name, method in self.methods.items()}
        total = extraction_seconds(list(methods.values()), cohort, self.compute.threads)
        splits = sum(split.repeats * (split.folds if split.split == "patient" else 1) for split in self.splits.values())
        for table in self.paper.tables:
            models = len(magnifications_of(cohort)) if _by_magnification(table, cohort) else 1
            for row in table.rows:
                if method := methods.get(row.recipe):
                    total += splits * models * fitting_seconds(method, 0.75 * len(cohort) / models)
        return total

    def run(self) -> tuple[Json, list[FeatureMap]]:
        blocks = [block for method in self.methods.values() for block in method.training_blocks()]
        datasets = {target: extract_dataset(cohort, blocks, self.compute) for target, cohort in self.cohorts.items()}
        first = next(iter(datasets.values()))
        experiments = self._experiments(first)
        hardware = next((method.hardware for method in self.methods.values()), Hardware())
        result = context(experiments.get("patients") or experiments["protocol"], hardware)
        if "patients" in experiments:
            result["warnings"] += [f"Under the paper's protocol: {line}" for line in experiments["protocol"].leaks()]
        result["warnings"] += self._sample_warnings(first.cohort)
        result |= {
            "title": self.paper.title,
            "protocols": {"patients": "not run: the data has no patient ids"}
            | {column: own.describe() for column, own in experiments.items()},
            "tables": [self._table(table, datasets[table.target]) for table in self.paper.tables],
        }
        return result, feature_maps(first, [self.methods[name] for name in self.paper.mapped if name in self.methods])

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

    def _table(self, table: Table, dataset: Dataset) -> Json:
        each = _by_magnification(table, dataset.cohort)
        experiments = self._experiments(dataset, each)
        rows: list[Json] = []
        runs = {}
        for row in table.rows:
            results: dict[str, Json | None] = {"protocol": None, "patients": None}
            if method := self.methods.get(row.recipe):
                log.info("Table %s: %s", table.name, row.name)
                results |= {column: run_once(experiment, method) for column, experiment in experiments.items()}
            own, fair = results["protocol"], results["patients"]
            run = own | {"roc": fair["roc"] if fair else {}} if own else {"reason": self.unavailable[row.recipe]}
            runs[row.name] = {key: value for key, value in run.items() if key != "parts"}
            runs[row.name] |= {"recipe": row.recipe, "published_seconds": row.seconds}
            rows += self._rows(table, row, dataset.cohort, results)
        return {"name": table.name, "title": table.title, "rows": rows, "runs": runs}

    def _rows(self, table: Table, row: Row, cohort: Cohort, results: dict[str, Json | None]) -> Iterator[Json]:
        published_parts = [ALL] if table.pooled else self.paper.magnifications
        image, patient = (dict(zip(published_parts, values, strict=False)) for values in (row.image, row.patient))
        for part in magnifications_of(cohort) if _by_magnification(table, cohort) and not table.pooled else [ALL]:
            published = {
                "value": image[part] / 100 if part in image else None,
                "text": f"{image[part]:g}" if part in image else "none",
                "detail": f"patient accuracy {patient[part]:g}" if part in patient else "",
            }
            images = len(cohort) if part == ALL else int((cohort.table["magnification"] == part).sum())
            ours = {column: _cell(result, part) for column, result in results.items()}
            yield {"name": row.name, "part": part, "images": images, "columns": {"published": published, **ours}}


def _by_magnification(table: Table, cohort: Cohort) -> bool:
    return table.by_magnification and bool((cohort.table["magnification"] != "").all())


def _cell(result: Json | None, part: str) -> Json:
    if not result or part not in result["parts"]:
        return {"value": None, "text": "not estimable" if result else "not run", "detail": ""}
    own = result["parts"][part]
    accuracy, each = own["scores"]["image_accuracy"], 100 * np.array(own["each_repeat"])
    interval = "" if accuracy["low"] is None else f" ({100 * accuracy['low']:.0f} to {100 * accuracy['high']:.0f})"
    details = [f"mean of the splits {each.mean():.1f} ± {each.std(ddof=1):.1f}"] if len(each) > 1 else []
    for name, words in (("patient_accuracy", "patient accuracy"), (HEADLINE, "balanced"), ("auc", "AUC")):
        if (value := own["scores"][name]["value"]) is not None:
            details.append(f"{words} {100 * value:.1f}")
    return {**accuracy, **own, "text": f"{100 * accuracy['value']:.1f}{interval}", "detail": ", ".join(details)}
