"""One image, explained. With two stages, it is the diagnosis that is explained."""

from dataclasses import dataclass, field

from histofuse.arrays import Image, Matrix
from histofuse.explanation.evidence import Evidence
from histofuse.explanation.heat_maps import heat_map
from histofuse.explanation.likeness import likeness
from histofuse.explanation.neighbours import Neighbour, Reference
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


def explain_image(model: Model, path: str, ref: ImageRef, image: Image, reference: Reference | None) -> Explanation:
    fitted = model.fitted
    classifier, blocks = fitted.head.first, fitted.stage_blocks[0]
    matrices = measure_images(fitted.blocks, [image])
    answer = {name: column.tolist()[0] for name, column in fitted.answer(matrices).columns(model.card.classes).items()}
    features = {name: matrices[block.key] for name, block in blocks.items()}
    binary = len(classifier.classes) == 2
    evidence = Evidence(
        classifier, features, 1 if binary else int(classifier.calibration(classifier.scores(features)).argmax())
    )
    neighbours: list[Neighbour] = []
    negative = None
    if reference:
        neighbours, negative = reference.nearest(fitted.embedded(matrices)[0], fingerprints(matrices[PROFILE.key])[0])
    return Explanation(
        path,
        ref,
        answer,
        list(model.card.prevalence)[classifier.classes[evidence.position]],
        heat_map(evidence, blocks, image),
        evidence.contributions(),
        neighbours,
        negative,
        likeness(image, read_image(negative.image)) if negative else {},
    )
