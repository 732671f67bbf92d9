"""A trained model: what it answers with, and what it says of itself."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace

from histofuse.encoders.catalogue import entry_of
from histofuse.extraction.loop import one_thread_each, regrouped, stream
from histofuse.extraction.options import Compute
from histofuse.images.ref import ImageRef
from histofuse.model.answers import Answers
from histofuse.model.fitted import Fitted
from histofuse.model.versions import versions


@dataclass(frozen=True)
class Card:
    """Facts about the training run. It names no patient and no file."""

    target: str  # diagnosis or subtype
    classes: list[str]
    meanings: dict[str, str]
    prevalence: dict[str, float]  # that the probabilities assume
    images: dict[str, int]
    patients: int | None  # None if patients were ignored
    synthetic: bool
    image_shape: tuple[int, int]
    mpp: list[float]  # every scale among the images; empty if any is unknown
    precision: str
    solver: str | None
    seed: int
    versions: dict[str, str]
    diagnoses: dict[str, str] = field(default_factory=dict)  # of each subtype, if each has one


@dataclass(frozen=True, repr=False)
class Model:
    fitted: Fitted
    card: Card
    digest: str = ""  # of the file that it was saved to or loaded from
    notes: list[str] = field(default_factory=list)  # from training: they may name files, so they are not saved
    unreadable: list[dict[str, str]] = field(default_factory=list)

    def __repr__(self) -> str:
        return " ".join(self.statements())

    def for_work(self, compute: Compute, images: float = math.inf) -> "Model":
        """The model on the hardware that suits so many images."""
        method = self.fitted.method.on(compute.for_images(images))
        return self if method is self.fitted.method else replace(self, fitted=replace(self.fitted, method=method))

    def answer_all(self, images: Sequence[ImageRef], compute: Compute) -> Answers:
        """On the hardware of `for_work`. Only the answers are kept, not the features."""
        parts = [Answers.empty(len(self.card.classes))]
        with one_thread_each(), closing(stream(images, self.fitted.blocks, compute)) as chunks:
            for chunk in regrouped(chunks):
                parts.append(self.fitted.answer(chunk.matrices))
                parts[-1].mark_unreadable(chunk.failures)
        return Answers.joined(parts)

    def record(self) -> dict[str, object]:
        """What a run with this model writes beside its answers."""
        made_with = {**asdict(self.fitted.method.hardware), "versions": versions()}
        return {"model": self.digest or None, "statements": self.statements(), **made_with}

    def statements(self) -> list[str]:
        """What a user must know to read the answers."""
        card, trust = self.card, self.fitted.head.trust
        whom = f"{card.patients:,} patients" if card.patients else "no known patients"
        kind = "SYNTHETIC images" if card.synthetic else "images"
        lines = [
            f"The model is {self.fitted.method.recipe.name}, trained on {sum(card.images.values()):,} {kind} of {whom}."
        ]
        lines += [f"'{label}' means {meaning}." for label, meaning in card.meanings.items()]
        shares = ", ".join(f"{share:.0%} {label}" for label, share in card.prevalence.items())
        lines.append(f"Its probabilities assume that the images are {shares}.")
        if trust.sensitivity:
            lines.append(
                f"It answers '{card.classes[1]}' from a probability of {trust.threshold:.3f}, for a sensitivity of "
                f"{trust.sensitivity:.0%}. That counts the answers marked uncertain, so follow those up too."
            )
        recalls = zip(card.prevalence, trust.held_out_recalls, strict=False)
        if found := ", ".join(f"{recall:.0%} of {label}" for label, recall in recalls if recall is not None):
            lines.append(f"On held-out {'patients' if card.patients else 'images'}, it was right on {found} images.")
        if card.solver not in (None, "exact"):
            lines.append(f"There were too many images for an exact SVM, so its solver is: {card.solver}.")
        if self.digest:
            lines.append(f"It was saved by histofuse {card.versions.get('histofuse')}, with the hash {self.digest}.")
        lines += [
            f"It holds weights of {name}. Their licence: {entry_of(name).licence}."
            for name in self.fitted.method.recipe.encoders
            if "non-commercial" in entry_of(name).licence
        ]
        if self.fitted.head.second:
            lines.append("Its doubt and any error rate are about the diagnosis. Nothing is promised of the subtype.")
        return [*lines, trust.promise(bool(card.patients))]
