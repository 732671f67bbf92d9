"""A method with all that was learned for it: features become answers."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from histofuse.arrays import Indices, Matrix
from histofuse.extraction.blocks import PROFILE, Block
from histofuse.method.method import Method
from histofuse.model.answers import OK, UNFAMILIAR, Answers
from histofuse.model.familiarity import Familiarity
from histofuse.model.stage import SoleClass, Stage
from histofuse.model.trust import Trust, decide


@dataclass(frozen=True)
class Predictor:
    """With two stages, `first` gives the diagnosis and `second[d]` the subtype within diagnosis `d`."""

    method: Method
    classes: int
    first: Stage
    second: list[Stage | SoleClass]
    trust: Trust
    familiarity: Familiarity

    @cached_property
    def stage_blocks(self) -> list[dict[str, Block]]:
        """For each stage, the recipe's blocks with that stage's own networks."""
        return [stage.blocks(self.method) for stage in (self.first, *self.second)]

    @cached_property
    def blocks(self) -> list[Block]:
        """All that `answer` needs."""
        named = [*self.stage_blocks, self._embedding]
        return list(
            {block.key: block for block in (PROFILE, *(own for each in named for own in each.values()))}.values()
        )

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
        profiles = matrices[PROFILE.key]
        first, *second = (_named(blocks, matrices) for blocks in self.stage_blocks)
        probabilities = self.first.probabilities(first, len(profiles), len(second) or self.classes)
        if second:
            within = [
                stage.probabilities(features, len(profiles), self.classes)
                for stage, features in zip(self.second, second, strict=True)
            ]
            probabilities = np.einsum("nd,dnk->nk", probabilities, within)
        predicted = self.decide(probabilities)
        reason = self.familiarity.reasons(profiles, self.embedded(matrices))
        answers = Answers(probabilities, predicted, np.where(reason == "", OK, UNFAMILIAR).astype(object), reason)
        answers.mark_uncertain(self.trust.doubts(probabilities, predicted))
        return answers


def _named(blocks: Mapping[str, Block], matrices: Mapping[str, Matrix]) -> dict[str, Matrix]:
    return {name: matrices[block.key] for name, block in blocks.items()}
