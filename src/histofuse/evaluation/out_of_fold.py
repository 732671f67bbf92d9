"""The one loop that fits a method to each fold's training rows and answers its test rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from histofuse.arrays import Indices, Matrix
from histofuse.cohort.cohort import Cohort
from histofuse.cohort.splits import Fold
from histofuse.dataset.bags import BagDataset
from histofuse.dataset.dataset import Dataset
from histofuse.errors import OptionError, SplitError
from histofuse.fitting.predictor import fit_predictor
from histofuse.images.ref import View
from histofuse.learning.notes import FitNotes
from histofuse.method.method import Method
from histofuse.metrics.outcomes import Outcomes
from histofuse.model.answers import Answers
from histofuse.model.context import Context
from histofuse.model.predictor import Predictor
from histofuse.model.trust import Trust
from histofuse.parallel import parallel_map
from histofuse.progress import log

_MOST_BYTES_SIDE_BY_SIDE = 2**31


class Trial(NamedTuple):
    """One model: a fold or, by magnification, a fold's images at one."""

    fold: Fold
    magnification: str
    train: Indices
    test: Indices


class Result(NamedTuple):
    trial: Trial
    answers: dict[View | None, Answers]
    trust: Trust
    prevalence: list[float]
    notes: FitNotes
    evidence: list[Matrix]  # for each test bag: its tiles' probabilities
    context: Context | None


@dataclass(frozen=True)
class OutOfFold:
    """A method's answers to test images, trial after trial."""

    dataset: Dataset
    results: list[Result]
    last: Predictor  # only one model is kept: each may hold a network

    @property
    def rows(self) -> Indices:
        return np.concatenate([result.trial.test for result in self.results])

    def of_each_row(self, values: Sequence[Any]) -> Any:
        """One value for each trial becomes one for each answer."""
        return np.repeat(values, [len(result.trial.test) for result in self.results], axis=0)

    def answers(self, view: View | None = None) -> Answers:
        parts = [result.answers[view] for result in self.results]
        if any(part.own is not None for part in parts):  # a fold's training tiles may have had no neighbours
            parts = [replace(part, own=part.probabilities) if part.own is None else part for part in parts]
        return Answers.joined(parts)

    def outcomes(self, view: View | None = None) -> Outcomes:
        answers = self.answers(view)
        return outcomes_of(self.dataset, [own.trial for own in self.results], answers.predicted, answers.probabilities)


def outcomes_of(dataset: Dataset, trials: Sequence[Trial], predicted: Indices, probabilities: Matrix) -> Outcomes:
    """Set the answers to the trials' test rows beside their labels and patients."""
    rows = np.concatenate([trial.test for trial in trials])
    crossed = len({(trial.fold.repeat, trial.fold.fold) for trial in trials}) > 1
    return Outcomes(
        dataset.targets[rows], predicted, probabilities, dataset.patients[rows], dataset.groups[rows], crossed
    )


def trials_of(dataset: Dataset, folds: Sequence[Fold], by_magnification: bool = False) -> list[Trial]:
    """A magnification whose training images are not of two classes has no trial in that fold."""
    if not by_magnification:
        return [Trial(fold, "", fold.train, fold.test) for fold in folds]
    column = dataset.cohort.table["magnification"].to_numpy()
    names = magnifications_of(dataset.cohort)
    trials = [
        Trial(fold, name, fold.train[column[fold.train] == name], fold.test[column[fold.test] == name])
        for fold in folds
        for name in names
    ]
    trials = [trial for trial in trials if len(trial.test) and len(np.unique(dataset.targets[trial.train])) > 1]
    if not trials:
        raise SplitError("no magnification has training images of two classes. Leave --by-magnification out.")
    return trials


def magnifications_of(cohort: Cohort) -> list[str]:
    return sorted(set(cohort.table["magnification"].unique()) - {""}, key=lambda name: float(name[:-1]))


def require_magnifications(cohort: Cohort) -> None:
    if (cohort.table["magnification"] == "").any():
        raise OptionError(
            f"--by-magnification needs the magnification of every image in {cohort.name}. "
            "Use BreaKHis names, or a table with a magnification column."
        )


def out_of_fold(
    method: Method, dataset: Dataset, trials: Sequence[Trial], seed: int, views: Sequence[View] = ()
) -> OutOfFold:
    """Each test image is answered as it is, and as seen in each of `views`."""

    last = []

    def run(trial: Trial) -> Result:
        own_seed = seed * 10_007 + trial.fold.repeat * 101 + trial.fold.fold
        fit = fit_predictor(method, dataset, trial.train, own_seed, subtype_rows=trial.fold.train)
        answered = {view: answer_rows(fit.predictor, dataset, trial.test, view) for view in (None, *views)}
        answers, predictor = {view: own for view, (own, _) in answered.items()}, fit.predictor
        if trial is trials[-1]:
            last.append(fit.predictor)
        return Result(trial, answers, predictor.trust, fit.prevalence, fit.notes, answered[None][1], predictor.context)

    def one_by_one() -> Iterator[Result]:
        for number, trial in enumerate(trials, start=1):
            log.info("%s: model %d of %d", method.recipe.name, number, len(trials))
            yield run(trial)

    if method.trains_networks:  # PyTorch uses every core, and shows its own progress
        return OutOfFold(dataset, list(one_by_one()), last[0])
    threads = _side_by_side(method, trials, dataset.compute.threads)
    with parallel_map(run, trials, threads, f"Fitting {method.recipe.name}", limit_libraries=threads > 1) as results:
        return OutOfFold(dataset, list(results), last[0])


def answer_rows(
    predictor: Predictor, dataset: Dataset, rows: Indices, view: View | None = None
) -> tuple[Answers, list[Matrix]]:
    """Answer some rows as one run of `predict` would. For bags, also give the evidence of their tiles."""
    blocks = predictor.blocks
    if isinstance(dataset, BagDataset):
        seen = [block.seen_as(view) for block in blocks]
        tiles = (dataset.store.features(bag, seen) for bag in dataset.bags[rows])
        pairs = [
            predictor.answer_bag({block.key: own[key.key] for block, key in zip(blocks, seen, strict=True)})
            for own in tiles
        ]
        answers = Answers.joined([answer for answer, _ in pairs])
        return predictor.in_company(answers, dataset.patients[rows]), [evidence for _, evidence in pairs]
    answers = Answers.joined([predictor.answer(piece) for piece in dataset.pieces(blocks, rows, view)])
    return predictor.in_company(answers, dataset.patients[rows], dataset.cohort.places.take(rows)), []


def _side_by_side(method: Method, trials: Sequence[Trial], threads: int) -> int:
    """libsvm uses one core, so small folds run together. A large one takes the memory, and BLAS takes the cores."""
    rows = max(len(trial.train) for trial in trials) * len(method.views)
    width = sum(method.block(name).width for name in method.recipe.features)
    working = method.recipe.learner.working_bytes(rows) + 12 * rows * width
    return max(1, min(threads, len(trials), _MOST_BYTES_SIDE_BY_SIDE // working))
