"""Measuring on this machine. A cluster offers the loop the same kind of function."""

from collections.abc import Callable, Iterable, Mapping

from histofuse.extraction.blocks import Block
from histofuse.extraction.measuring import Job, Values, measure_jobs
from histofuse.images.reading import Source
from histofuse.images.ref import ImageRef

Wanted = tuple[ImageRef, Source, tuple[str, ...]]  # an image, and the keys of the blocks that it lacks
Measure = Callable[[Iterable[Wanted]], list[Values | str]]


def measure_here(blocks: Mapping[str, Block], wanted: Iterable[Wanted]) -> list[Values | str]:
    return measure_jobs(blocks, (Job(source.decode_with_doubt, keys) for _, source, keys in wanted))
