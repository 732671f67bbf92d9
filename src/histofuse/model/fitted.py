"""A method with all that was learned for it, and how that answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from histofuse.arrays import Indices, Matrix
from histofuse.encoders.encoder import Encoder
from histofuse.encoders.network import POOL
from histofuse.extraction.blocks import PROFILE, Block
from histofuse.model.answers import OK, UNFAMILIAR, Answers
from histofuse.model.classifier import Classifier
from histofuse.model.familiarity import Familiarity
from histofuse.model.method import Method, runners_of
from histofuse.model.trust import Trust, decide


@dataclass(frozen=True)
class Head:
    """With two stages, `first` gives the diagnosis and `second[d]` the subtype within diagnosis `d`."""

    classes: int
    first: Classifier
    second: list[Classifier]
    trust: Trust
    familiarity: Familiarity

    @property
    def stages(self) -> list[Classifier]:
        return [self.first, *self.second]

    def decide(self, probabilities: Matrix, members: Matrix | None = None) -> Indices:
        """With two stages: the likeliest subtype of the diagnosis that was chosen.

        `members` marks the classes of each diagnosis, where there may be more than this head has learned.
        """
        if not self.second:
            return decide(probabilities, self.trust.threshold)
        return decide(probabilities, self.trust.threshold, self.members if members is None else members)

    @property
    def members(self) -> Matrix:
        return np.array([np.isin(np.arange(self.classes), stage.classes) for stage in self.second])


@dataclass(frozen=True)
class Fitted:
    method: Method
    head: Head

    @cached_property
    def stage_blocks(self) -> list[dict[str, Block]]:
        """For each stage, the recipe's blocks with that stage's own networks."""
        return [blocks_of(self.method, stage) for stage in self.head.stages]

    @cached_property
    def blocks(self) -> list[Block]:
        """All that `answer` needs."""
        blocks = [PROFILE, *self._embedding, *(block for stage in self.stage_blocks for block in stage.values())]
        return list({block.key: block for block in blocks}.values())

    @cached_property
    def _embedding(self) -> list[Block]:
        return embedding_blocks(self.head.first, self.stage_blocks[0])

    def embedded(self, matrices: Mapping[str, Matrix]) -> Matrix:
        return embedded(self.head.first, [matrices[block.key] for block in self._embedding])

    def answer(self, matrices: Mapping[str, Matrix]) -> Answers:
        """`matrices` has one for each of `blocks`, by key."""
        head, profiles = self.head, matrices[PROFILE.key]
        features = [{name: matrices[block.key] for name, block in blocks.items()} for blocks in self.stage_blocks]
        count = len(profiles)
        probabilities = head.first.probabilities(features[0], count, len(head.second) or head.classes)
        if head.second:
            within = [
                stage.probabilities(own, count, head.classes)
                for stage, own in zip(head.second, features[1:], strict=True)
            ]
            probabilities = np.einsum("nd,dnk->nk", probabilities, within)
        predicted = head.decide(probabilities)
        reason = head.familiarity.reasons(profiles, self.embedded(matrices))
        answers = Answers(probabilities, predicted, np.where(reason == "", OK, UNFAMILIAR).astype(object), reason)
        answers.mark_uncertain(head.trust.doubts(probabilities, predicted))
        return answers


def blocks_of(method: Method, classifier: Classifier) -> dict[str, Block]:
    if len(classifier.classes) == 1:
        return {}
    trained = runners_of(classifier.networks, method.hardware)
    return {name: method.block(name, trained.get(name)) for name in method.recipe.features}


def embedding_blocks(classifier: Classifier, blocks: Mapping[str, Block]) -> list[Block]:
    """What an image looks like to a classifier: its features or, for a network, its last hidden layer."""
    if classifier.scorer:
        return list(blocks.values())
    (block,) = blocks.values()
    assert isinstance(block.extractor, Encoder)
    return [replace(block, extractor=replace(block.extractor, layers=(POOL,)))]


def embedded(classifier: Classifier, matrices: Sequence[Matrix]) -> Matrix:
    """From a matrix for each of `embedding_blocks`."""
    return (
        classifier.scaled(dict(zip(classifier.scalings, matrices, strict=True))) if classifier.scorer else matrices[0]
    )
