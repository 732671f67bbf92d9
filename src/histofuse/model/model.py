"""A trained model: what it answers with, and what it says of itself."""

import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace

import numpy as np

from histofuse.arrays import Indices, Mask, Matrix
from histofuse.cohort.places import Places
from histofuse.encoders.catalogue import entry_of
from histofuse.errors import OptionError
from histofuse.extraction.blocks import PROFILE
from histofuse.extraction.loop import regrouped, stream
from histofuse.extraction.options import Compute
from histofuse.extraction.profile import SHAPE, fingerprints
from histofuse.images.limits import LARGEST_FIELD, WHOLE_SLIDE
from histofuse.images.ref import ImageRef
from histofuse.learning.scorers import KernelScorer
from histofuse.metrics.bounds import CONFIDENCE, patients_needed
from histofuse.model.answers import Answers
from histofuse.model.card import Card
from histofuse.model.predictor import Predictor
from histofuse.model.trust import Trust, percent
from histofuse.model.versions import versions
from histofuse.parallel import one_thread_each

POOLINGS = {
    "mean": "the mean of its tiles",
    "top": "its most suspicious tiles",
    "attention": "attention over its tiles",
}


@dataclass(frozen=True, repr=False)
class Model:
    predictor: Predictor
    card: Card
    digest: str = ""  # of the file that it was saved to or loaded from
    notes: list[str] = field(default_factory=list)  # from training: they may name files, so they are not saved
    unreadable: list[dict[str, str]] = field(default_factory=list)

    def __repr__(self) -> str:
        return " ".join(self.statements())

    def for_work(self, compute: Compute, images: float = math.inf) -> "Model":
        """The model on the hardware that suits so many images."""
        method = self.predictor.method.on(compute.for_images(images))
        return (
            self if method is self.predictor.method else replace(self, predictor=replace(self.predictor, method=method))
        )

    def was_trained_on(self, matrices: Mapping[str, Matrix]) -> Mask:
        """Mark the images that were in training. A file with no fingerprints knows those whose features it holds."""
        profiles = matrices[PROFILE.key]
        if len(self.card.fingerprints):
            return np.isin(fingerprints(profiles), self.card.fingerprints)
        assert self.predictor.familiarity.appearance
        known = self.predictor.familiarity.appearance.holds(profiles)
        if isinstance(scorer := self.predictor.first.scorer, KernelScorer):
            known |= scorer.holds(self.predictor.embedded(matrices))
        return known

    def answer_all(
        self,
        images: Sequence[ImageRef],
        compute: Compute,
        patients: Sequence[str] | None = None,
        places: Places | None = None,
    ) -> Answers:
        """Answer one run of images, on the hardware of `for_work`. Only the answers are kept, not the features."""
        if self.card.bags is not None:
            raise OptionError("this model answers for a whole slide, and not for an image. Use `predict` or `slide`.")
        parts = [Answers.empty(len(self.card.classes))]
        with one_thread_each(), closing(stream(images, self.predictor.blocks, compute)) as chunks:
            for chunk in regrouped(chunks):
                parts.append(self.predictor.answer(chunk.matrices))
                parts[-1].mark_unreadable(dict.fromkeys(self._scans(chunk.matrices), WHOLE_SLIDE) | chunk.failures)
        return self.predictor.in_company(Answers.joined(parts), numbered(patients), places)

    def _scans(self, matrices: Mapping[str, Matrix]) -> list[int]:
        """List the rows that are far larger than a field, and than the model's images: shrinking one shows nothing."""
        largest = max(LARGEST_FIELD, 2 * max(self.card.image_shape or [0]))
        return list(np.flatnonzero(matrices[PROFILE.key][:, SHAPE].max(axis=1) > largest).tolist())

    def record(self) -> dict[str, object]:
        """What a run with this model writes beside its answers."""
        made_with = {**asdict(self.predictor.method.hardware), "versions": versions()}
        return {"model": self.digest or None, "statements": self.statements(), **made_with}

    def statements(self) -> list[str]:
        """What a user must know to read the answers."""
        card, trust = self.card, self.predictor.trust
        whom = f"{card.patients:,} patients" if card.patients else "no known patients"
        units = "images" if card.bags is None else "slides"
        kind = f"SYNTHETIC {units}" if card.synthetic else units
        recipe = self.predictor.method.recipe
        lines = [f"The model is {recipe.name}, trained on {sum(card.images.values()):,} {kind} of {whom}."]
        lines += [f"'{label}' means {meaning}." for label, meaning in card.meanings.items()]
        shares = ", ".join(f"{share:.0%} {label}" for label, share in card.prevalence.items())
        lines.append(f"Its probabilities assume that the {units} are {shares}.")
        if trust.sensitivity:
            lines.append(self._threshold_statement(trust))
        recalls = zip(card.prevalence, trust.held_out_recalls, strict=False)
        if found := ", ".join(f"{recall:.0%} of {label}" for label, recall in recalls if recall is not None):
            lines.append(f"On held-out {'patients' if card.patients else 'images'}, it was right on {found} {units}.")
        if card.pooling:
            lines.append(f"It judges a slide by {POOLINGS[card.pooling]}.")
        if card.solver not in (None, "exact"):
            lines.append(f"There were too many images for an exact SVM, so its solver is: {card.solver}.")
        if self.digest:
            lines.append(f"It was saved by histofuse {card.versions.get('histofuse')}, with the hash {self.digest}.")
        lines += [
            f"It holds weights of {name}. Their licence: {entry_of(name).licence}."
            for name in recipe.encoders
            if "non-commercial" in entry_of(name).licence
        ]
        if not trust.held_out_patients:
            lines.append("There were too few patients to calibrate the probabilities.")
        lines.append(trust.promise(card.classes))
        if context := self.predictor.context:
            rules = [self._threshold_statement(context.trust)] if trust.sensitivity else []
            opening = f"That holds for a tile by itself. Its neighbours within {2 * context.width:g} tiles count too."
            lines.append(" ".join([opening, "With them:", *rules, context.trust.promise(card.classes)]))
        return lines

    def _threshold_statement(self, trust: Trust) -> str:
        asked, units = trust.sensitivity or 0, "patients" if self.card.patients else "images"
        rule = f"It answers '{self.card.classes[1]}' from a probability of {trust.threshold:.3g}."
        if (shown := trust.sensitivity_shown) is None:
            return f"{rule} That was meant for a sensitivity of {percent(asked)}, but no bound supports it."
        short = ""
        if shown < asked:
            short = f", and not the {percent(asked)} asked for"
            short += f", which takes {patients_needed(1 - asked)} positive ones of equal size" * (asked < 1)
        return (
            f"{rule} By a {CONFIDENCE:.0%} bound, held-out {units} support a sensitivity of "
            f"{math.floor(1000 * shown) / 1000:.1%}{short}. That counts the uncertain answers, so follow those up too."
        )


def numbered(patients: Sequence[str] | None) -> Indices | None:
    return np.unique(np.array(patients, dtype=object), return_inverse=True)[1] if patients else None
