"""One image, explained. With two stages, it is the diagnosis that is explained."""

from dataclasses import dataclass, field
from typing import NamedTuple

from histofuse.arrays import Image, Matrix
from histofuse.explanation.evidence import Evidence
from histofuse.explanation.heat_maps import heat_map
from histofuse.explanation.likeness import likeness
from histofuse.explanation.neighbours import Comparison, Neighbour, Reference
from histofuse.extraction.blocks import PROFILE
from histofuse.extraction.measuring import measure_images
from histofuse.extraction.profile import fingerprints
from histofuse.images.reading import read_image
from histofuse.images.ref import ImageRef
from histofuse.model.model import Model


@dataclass(frozen=True)
class Explanation:
    path: str
    image: ImageRef = field(repr=False)
    answer: dict[str, object]  # as in a row of predictions
    subject: str  # the class that the evidence is for: the positive one of two, or else the likeliest
    heat: Matrix = field(repr=False)  # log-odds, on a square grid stretched over the image
    contributions: dict[str, float]  # log-odds, by feature block
    neighbours: list[Neighbour] = field(repr=False)
    nearest_negative: Neighbour | None = field(repr=False)
    likeness: dict[str, float]  # to `nearest_negative`
    label: str  # from the input table or the reference; empty if neither has one
    trained_on: bool  # surely; a file of format 1 knows only some of its training images
    other_patients: bool  # whether the neighbours are known not to be of the image's own patient


class Case(NamedTuple):
    """An image to explain, with the model's answer and what the user said of it."""

    path: str
    ref: ImageRef
    answer: dict[str, object]
    patient: str
    label: str


def explain_image(model: Model, case: Case, image: Image, reference: Reference | None) -> Explanation:
    predictor = model.predictor
    stage, blocks = predictor.first, predictor.stage_blocks[0]
    matrices = measure_images(predictor.blocks, [image])
    features = {name: matrices[block.key] for name, block in blocks.items()}
    binary = len(stage.classes) == 2
    evidence = Evidence(stage, features, 1 if binary else int(stage.calibration(stage.scores(features)).argmax()))
    found = Comparison([])
    if reference:
        fingerprint = fingerprints(matrices[PROFILE.key])[0]
        found = reference.compared_with(predictor.embedded(matrices)[0], fingerprint, case.ref.path, case.patient)
    negative = found.nearest_negative
    return Explanation(
        case.path,
        case.ref,
        case.answer,
        list(model.card.prevalence)[stage.classes[evidence.position]],
        heat_map(evidence, blocks, image),
        evidence.contributions(),
        found.neighbours,
        negative,
        likeness(image, read_image(negative.image)) if negative else {},
        case.label or found.label,
        bool(model.was_trained_on(matrices)[0]),
        found.other_patients,
    )
