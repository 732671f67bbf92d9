"""A method with all that was learned for it: features become answers."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from histofuse.arrays import Indices, Mask, Matrix
from histofuse.cohort.places import Places
from histofuse.extraction.blocks import PROFILE, Block
from histofuse.extraction.profile import DEPTH_GUESSED
from histofuse.learning.bags import BagScorer
from histofuse.method.method import Method
from histofuse.model.answers import OK, UNCERTAIN, UNFAMILIAR, Answers
from histofuse.model.context import Context, log_odds, surroundings
from histofuse.model.familiarity import Familiarity
from histofuse.model.stage import SoleClass, Stage
from histofuse.model.trust import Trust, decide

_DEPTH_GUESSED = "its file does not state its bit depth, so its brightness is a guess. Save it with 8 bits"


@dataclass(frozen=True)
class Predictor:
    """With two stages, `first` gives the diagnosis and `second[d]` the subtype within diagnosis `d`."""

    method: Method
    classes: int
    first: Stage
    second: list[Stage | SoleClass]
    trust: Trust
    familiarity: Familiarity
    context: Context | None = None

    @cached_property
    def stage_blocks(self) -> list[dict[str, Block]]:
        """For each stage, the recipe's blocks with that stage's own networks."""
        return [stage.blocks(self.method) for stage in (self.first, *self.second)]

    @cached_property
    def blocks(self) -> list[Block]:
        """All that `answer` needs."""
        blocks = [block for named in (*self.stage_blocks, self._embedding) for block in named.values()]
        return list({block.key: block for block in [PROFILE] * bool(self.familiarity.appearance) + blocks}.values())

    @cached_property
    def _embedding(self) -> dict[str, Block]:
        return self.first.embedding_blocks(self.method)

    @property
    def members(self) -> Matrix:
        """Which classes are subtypes of each diagnosis."""
        return np.array([np.isin(np.arange(self.classes), stage.classes) for stage in self.second])

    def embedded(self, matrices: Mapping[str, Matrix]) -> Matrix:
        """Give the vector by which each image is compared with others."""
        return self.first.scaled(_named(self._embedding, matrices))

    def decide(self, probabilities: Matrix, members: Matrix | None = None) -> Indices:
        """Choose each row's class. Give `members` where there may be more subtypes than it has learned."""
        if not self.second:
            return decide(probabilities, self.trust.threshold)
        return decide(probabilities, self.trust.threshold, self.members if members is None else members)

    def answer(self, matrices: Mapping[str, Matrix]) -> Answers:
        """Answer for each row. `matrices` has one for each of `blocks`, by key."""
        count = len(matrices[self.blocks[0].key])
        first, *second = (_named(blocks, matrices) for blocks in self.stage_blocks)
        probabilities = self.first.probabilities(first, count, len(second) or self.classes)
        if second:
            within = [
                stage.probabilities(features, count, self.classes)
                for stage, features in zip(self.second, second, strict=True)
            ]
            probabilities = np.einsum("nd,dnk->nk", probabilities, within)
        return self._judged(probabilities, matrices)

    def answer_bag(self, matrices: Mapping[str, Matrix]) -> tuple[Answers, Matrix]:
        """Answer for the bag that these rows make up, and give each tile's evidence as probabilities."""
        stage, tiles = self.first, self.first.scaled(_named(self.stage_blocks[0], matrices))
        assert isinstance(stage.scorer, BagScorer)
        means = {key: matrix.mean(axis=0, dtype=float, keepdims=True) for key, matrix in matrices.items()}
        answer = self._judged(stage.calibrated(stage.scorer(tiles)[None], self.classes), means)
        return answer, stage.calibrated(stage.scorer.tile_scores(tiles), self.classes).astype(np.float32)

    def in_company(self, answers: Answers, patients: Indices | None, places: Places | None = None) -> Answers:
        """Finish one run's answers: let tiles' neighbours count, and doubt what came with much unfamiliar tissue."""
        if (context := self.context) and places is not None:
            answers = replace(answers, own=answers.probabilities.copy())
            logits = log_odds(answers.probabilities)
            around, company = surroundings(logits, places, context.width)
            rows = np.flatnonzero(company > 0)
            answers.probabilities[rows] = probabilities = context.probabilities(
                logits[rows], around[rows], company[rows]
            )
            answers.predicted[rows] = decide(probabilities, context.trust.threshold)
            rows = rows[(answers.familiar & ~self.doubted_as_input(answers))[rows]]
            answers.reason[rows] = context.trust.doubts(answers.probabilities[rows], answers.predicted[rows])
            answers.status[rows] = np.where(answers.reason[rows] == "", OK, UNCERTAIN)
        answers.mark_uncertain(self.familiarity.shifts(answers, patients))
        return answers

    def doubted_as_input(self, answers: Answers) -> Mask:
        """Mark the answers that are uncertain whatever their probabilities, for a fault of the image or its run."""
        limits = self.trust.reasons() | (self.context.trust.reasons() if self.context else set())
        return (answers.status == UNCERTAIN) & np.array([own not in limits for own in answers.reason], dtype=bool)

    def _judged(self, probabilities: Matrix, matrices: Mapping[str, Matrix]) -> Answers:
        predicted = self.decide(probabilities)
        reason = self.familiarity.reasons(matrices.get(PROFILE.key), self.embedded(matrices))
        answers = Answers(probabilities, predicted, np.where(reason == "", OK, UNFAMILIAR).astype(object), reason)
        answers.mark_uncertain(self.trust.doubts(probabilities, predicted))
        if PROFILE.key in matrices:
            answers.mark_uncertain(
                np.where(matrices[PROFILE.key][:, DEPTH_GUESSED] > 0, _DEPTH_GUESSED, "").astype(object)
            )
        return answers


def _named(blocks: Mapping[str, Block], matrices: Mapping[str, Matrix]) -> dict[str, Matrix]:
    return {name: matrices[block.key] for name, block in blocks.items()}
