"""Decoded images become block values. Each view, step and network pass is done once for all the blocks that need it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from histofuse.arrays import Image, Matrix, Vector
from histofuse.descriptors.inputs import COLOURS
from histofuse.encoders.encoder import Encoder, encode
from histofuse.errors import UnreadableImageError
from histofuse.extraction.blocks import Block, Described, Profiled
from histofuse.extraction.profile import DEPTH_GUESSED
from histofuse.images.ref import View
from histofuse.images.samples import Decoded
from histofuse.images.steps import STEPS
from histofuse.images.views import apply_view

_PIXELS_HELD = {True: 1_500_000, False: 25_000_000}  # by each thread: on a CPU, and to fill a GPU's batch

Values = dict[str, Vector]


class Job(NamedTuple):
    """An image, and the keys of the blocks that it lacks."""

    decode: Callable[[], Decoded]
    keys: tuple[str, ...]


def measure_images(blocks: Sequence[Block], images: Sequence[Image]) -> dict[str, Matrix]:
    """A matrix for each block, by its key."""
    made: dict[tuple[View | None, tuple[str, ...]], Sequence[Image]] = {}

    def prepared(view: View | None, steps: tuple[str, ...]) -> Sequence[Image]:
        if (view, ()) not in made:
            made[view, ()] = [apply_view(image, view) for image in images]
        for done, step in enumerate(steps, start=1):
            if (view, steps[:done]) not in made:
                made[view, steps[:done]] = [STEPS[step](image) for image in made[view, steps[: done - 1]]]
        return made[view, steps]

    matrices = {}
    passes: dict[object, dict[Block, Encoder]] = defaultdict(dict)
    parts = _single_colours(blocks)
    for block in blocks:
        if isinstance(block.extractor, Encoder):
            passes[block.view, block.steps, block.extractor.runner][block] = block.extractor
        elif block.key not in parts:
            matrices[block.key] = block.extractor(prepared(block.view, block.steps))
    matrices |= {key: np.hsplit(matrices[whole], len(COLOURS))[colour] for key, (whole, colour) in parts.items()}
    for encoders in passes.values():
        first = next(iter(encoders))
        results = encode(list(encoders.values()), prepared(first.view, first.steps))
        matrices.update(zip((block.key for block in encoders), results, strict=True))
    return matrices


def _single_colours(blocks: Sequence[Block]) -> dict[str, tuple[str, int]]:
    """The blocks that are one colour's third of another block: that one's key, and which third."""
    keys, parts = {block.key for block in blocks}, {}
    for block in blocks:
        if isinstance(own := block.extractor, Described) and own.channels in COLOURS:
            whole = replace(block, extractor=replace(own, channels="rgb")).key
            if whole in keys:
                parts[block.key] = whole, COLOURS.index(own.channels)
    return parts


def measure_jobs(blocks: Mapping[str, Block], jobs: Iterable[Job]) -> list[Values | str]:
    """Each job's values, or why its image cannot be read. Few decoded images are held at a time."""
    runners = [block.extractor.runner for block in blocks.values() if isinstance(block.extractor, Encoder)]
    most_held = _PIXELS_HELD[all(runner.hardware.device == "cpu" for runner in runners)]
    results: list[Values | str] = []
    waiting: dict[tuple[str, ...], list[tuple[Values, Decoded]]] = defaultdict(list)

    def flush() -> None:
        for keys, entries in waiting.items():
            matrices = measure_images([blocks[key] for key in keys], [own.image for _, own in entries])
            for key in keys:
                if isinstance(blocks[key].extractor, Profiled):
                    matrices[key][:, DEPTH_GUESSED] = [bool(own.doubt) for _, own in entries]
            for row, (values, _) in enumerate(entries):
                values.update({key: matrices[key][row] for key in keys})
        waiting.clear()

    held = 0
    for job in jobs:
        try:
            decoded = job.decode()
        except UnreadableImageError as error:
            results.append(str(error))
            continue
        values: Values = {}
        results.append(values)
        waiting[job.keys].append((values, decoded))
        if (held := held + decoded.image.size // 3) > most_held:
            flush()
            held = 0
    flush()
    return results
