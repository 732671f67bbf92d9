"""A model of bags answers for slides, feature files and groups of images."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from histofuse.arrays import Matrix, Vector
from histofuse.cohort.bags import BagInput, Tiles
from histofuse.cohort.feature_files import FeatureKind, has_feature_name, read_features
from histofuse.cohort.names import tile_name
from histofuse.cohort.options import common_scale
from histofuse.cohort.places import places_of
from histofuse.errors import DataError, OptionError, SlideError, UnreadableImageError
from histofuse.extraction.blocks import Given
from histofuse.extraction.loop import stream
from histofuse.extraction.options import Compute
from histofuse.images.ref import ImageRef
from histofuse.model.answers import Answers
from histofuse.model.model import Model
from histofuse.parallel import one_thread_each
from histofuse.progress import progress


@dataclass(frozen=True)
class BagAnswer:
    """The answer for one bag, and each of its tiles' evidence as a probability: NaN for one that cannot be read."""

    answer: Answers
    tiles: Tiles
    evidence: Matrix


def tile_table(
    names: Sequence[str], bags: Sequence[Tiles], evidence: Sequence[Matrix], classes: Sequence[str]
) -> dict[str, Vector]:
    """Give the columns of a table with a row for each tile of these bags."""
    parts, probabilities = [tiles.columns() for tiles in bags], np.concatenate(evidence)
    return {
        "slide": np.repeat(np.array(names, dtype=object), list(map(len, evidence))),
        **{column: np.concatenate([part[column] for part in parts]) for column in parts[0]},
        **{f"p_{name}": probabilities[:, column] for column, name in enumerate(classes)},
    }


def answer_bags(model: Model, bags: Sequence[BagInput], compute: Compute) -> list[BagAnswer]:
    """Answer each bag by itself. One that cannot be read is marked so."""
    given = model.predictor.blocks[0].extractor
    if odd := [bag.name for bag in bags if has_feature_name(bag.file) != isinstance(given, Given)]:
        takes = "files of features" if isinstance(given, Given) else "slides or images, and not files of features"
        raise DataError(f"the model cannot answer {odd[0]}: it was trained on {takes}. Give it the same kind of input.")
    with one_thread_each():
        return list(_of_features(model, bags, given) if isinstance(given, Given) else _of_pixels(model, bags, compute))


def answer_tiles(model: Model, bags: Sequence[Tiles], compute: Compute) -> Iterator[BagAnswer]:
    """Extract the features of several bags' tiles in one stream, and hold those of one bag at a time."""
    images = [image for tiles in bags for image in tiles.images or ()]
    with closing(stream(images, model.predictor.blocks, compute)) as chunks:
        rows = ((chunk, row) for chunk in chunks for row in range(chunk.rows))
        for tiles in bags:
            own = [next(rows) for _ in tiles.names]
            read = np.array([row not in chunk.failures for chunk, row in own], dtype=bool)
            if not read.any():
                yield unreadable_bag(model, own[0][0].failures[own[0][1]] if own else "no tissue was found", tiles)
                continue
            matrices = {
                key: np.array([chunk.matrices[key][row] for chunk, row in own])[read] for key in own[0][0].matrices
            }
            evidence = np.full((len(read), model.predictor.classes), np.nan)
            answer, evidence[read] = model.predictor.answer_bag(matrices)
            if not read.all():  # the finding may lie in the part that is missing
                answer.mark_uncertain(
                    np.array([f"{(~read).sum():,} of its {len(read):,} tiles cannot be read"], object)
                )
            yield BagAnswer(answer, tiles, evidence)


def _of_pixels(model: Model, bags: Sequence[BagInput], compute: Compute) -> Iterator[BagAnswer]:
    cut: list[Tiles | str] = []
    for bag in bags:
        try:
            cut.append(bag.tiles or _tiles_of_slide(model, bag))
        except SlideError as error:
            cut.append(str(error))
    answers = answer_tiles(model, [tiles for tiles in cut if isinstance(tiles, Tiles)], compute)
    with closing(answers):  # type: ignore[type-var]
        yield from (unreadable_bag(model, tiles) if isinstance(tiles, str) else next(answers) for tiles in cut)


def _tiles_of_slide(model: Model, bag: BagInput) -> Tiles:
    from histofuse.images.slide import open_slide
    from histofuse.images.tiling import tissue_tiles

    card = model.card
    mpp = common_scale(card.mpp)
    if mpp is None or not card.image_shape:
        raise OptionError(f"the model has no one scale at which to cut {bag.name}. Use `histofuse slide --model-mpp`.")
    regions = tissue_tiles(open_slide(bag.file, bag.mpp), card.image_shape, mpp).regions
    images = [ImageRef(bag.file, region=region) for region in regions]
    return Tiles([tile_name(bag.name, region) for region in regions], images, places_of(images))


def _of_features(model: Model, bags: Sequence[BagInput], given: Given) -> Iterator[BagAnswer]:
    wanted = FeatureKind(given.encoder, given.width)
    with progress("Reading features", len(bags)) as advance:
        for bag in bags:
            try:
                values, kind = read_features(bag.file)
            except UnreadableImageError as error:
                yield unreadable_bag(model, str(error))
            else:
                if kind.width != wanted.width or len({kind.encoder, wanted.encoder} - {""}) > 1:
                    raise DataError(
                        f"{bag.name} holds {kind}, and the model takes {wanted}. Give files of its encoder."
                    )
                answer, evidence = model.predictor.answer_bag({model.predictor.blocks[0].key: values})
                yield BagAnswer(answer, Tiles.of_feature_file(bag.file, bag.name), evidence)
            advance(1)


def unreadable_bag(model: Model, cause: str, tiles: Tiles | None = None) -> BagAnswer:
    """The answer for a bag that cannot be read."""
    tiles, classes = tiles or Tiles([], [], places_of([])), model.predictor.classes
    answer = Answers(np.zeros((1, classes)), np.zeros(1, np.intp), np.empty(1, object), np.empty(1, object))
    answer.mark_unreadable({0: cause})
    return BagAnswer(answer, tiles, np.full((len(tiles.names), classes), np.nan))
