"""Images in, rows out, in order: read, look in the cache, decode once, measure, fill the cache."""

import tempfile
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from histofuse.arrays import Matrix
from histofuse.errors import DataError, OutputError, UnreadableImageError, listing
from histofuse.extraction.blocks import Block
from histofuse.extraction.cache import FeatureCache, entry_key
from histofuse.extraction.local import Measure, Wanted, measure_here
from histofuse.extraction.options import Compute
from histofuse.images.reading import open_source
from histofuse.images.ref import ImageRef
from histofuse.parallel import one_thread_each as one_thread_each
from histofuse.parallel import parallel_map
from histofuse.progress import check_cancelled
from histofuse.storage import CACHE_ADVICE, cache_folder

LARGEST_CHUNK = 64
LARGEST_MATRIX_IN_MEMORY = 256 * 2**20  # bytes

Item = TypeVar("Item")


@dataclass(frozen=True)
class Extracted:
    """A matrix for each block key. An unreadable image has a row of zeros, and its cause in `failures`."""

    matrices: dict[str, Matrix]
    failures: dict[int, str]
    rows: int
    from_cache: int

    def __add__(self, later: "Extracted") -> "Extracted":
        matrices = {key: np.vstack([matrix, later.matrices[key]]) for key, matrix in self.matrices.items()}
        failures = self.failures | {self.rows + row: cause for row, cause in later.failures.items()}
        return Extracted(matrices, failures, self.rows + later.rows, self.from_cache + later.from_cache)


def stream(images: Sequence[ImageRef], blocks: Iterable[Block], compute: Compute) -> Generator[Extracted, None, None]:
    """The images' rows, a chunk at a time. Memory does not grow with their number."""
    by_key = {block.key: block for block in blocks}
    with ExitStack() as stack:
        cache = stack.enter_context(closing(FeatureCache()))
        pool = stack.enter_context(ExitStack())  # left last, after a cluster has let its threads go
        measure, threads = stack.enter_context(_measurer(by_key, compute))
        extracted = partial(_extract_chunk, blocks=by_key, cache=cache, measure=measure)
        chunks = list(chunks_of(images, threads))
        yield from pool.enter_context(parallel_map(extracted, chunks, threads, "Extracting features", size=len))


def regrouped(chunks: Iterable[Extracted]) -> Iterator[Extracted]:
    """LARGEST_CHUNK rows at a time, whatever the threads: a matrix product of the rows rounds by their number."""
    held = None
    for chunk in chunks:
        held = held + chunk if held else chunk
        if held.rows == LARGEST_CHUNK:
            yield held
            held = None
    if held:
        yield held


def extract(images: Sequence[ImageRef], blocks: Iterable[Block], compute: Compute) -> Extracted:
    """All the rows at once. A large matrix is mapped from a temporary file."""
    by_key = {block.key: block for block in blocks}
    failures: dict[int, str] = {}
    start = from_cache = 0
    matrices, spilled = {}, {}
    try:
        with ExitStack() as files:
            for key, block in by_key.items():
                if len(images) * block.width * np.dtype(block.dtype).itemsize > LARGEST_MATRIX_IN_MEMORY:
                    spilled[key] = files.enter_context(tempfile.TemporaryFile(dir=cache_folder("scratch")))
                else:
                    matrices[key] = np.empty((len(images), block.width), block.dtype)
            for chunk in files.enter_context(closing(stream(images, by_key.values(), compute))):
                for key, matrix in matrices.items():
                    matrix[start : start + chunk.rows] = chunk.matrices[key]
                for key, file in spilled.items():
                    file.write(chunk.matrices[key].data)
                failures |= {start + row: cause for row, cause in chunk.failures.items()}
                start, from_cache = start + chunk.rows, from_cache + chunk.from_cache
            for key, file in spilled.items():
                file.flush()
                matrices[key] = np.memmap(file, by_key[key].dtype, "r", shape=(len(images), by_key[key].width))
    except OSError as error:
        raise OutputError(f"cannot keep the features in the cache folder: {error}. {CACHE_ADVICE}") from error
    return Extracted(matrices, failures, len(images), from_cache)


def unreadable_error(unreadable: Sequence[Mapping[str, str]], total: int, can_skip: bool = True) -> DataError:
    """One refusal that lists them together."""
    lines = listing(["  ".join(filter(None, image.values())) for image in unreadable], 30)
    fix = "Check the paths and the files."
    if others := total - len(unreadable):
        fix = "Fix them or pass --skip-unreadable." if can_skip else "Fix them or leave them out."
        fix += f" The other {others:,} are cached and will not be computed again."
    return DataError(f"{len(unreadable):,} of {total:,} images cannot be read\n{lines}\n{fix}")


def _measurer(blocks: Mapping[str, Block], compute: Compute) -> AbstractContextManager[tuple[Measure, int]]:
    if not compute.scheduler:
        return nullcontext((partial(measure_here, blocks), compute.threads))
    from histofuse.extraction.cluster import on_cluster

    return on_cluster(blocks, compute.scheduler, compute.workers)


def chunks_of(images: Sequence[Item], threads: int) -> Iterator[Sequence[Item]]:
    """Chunks shrink towards the end, so that the threads finish together. None straddles a multiple of the largest."""
    start = 0
    while start < len(images):
        size = min(LARGEST_CHUNK - start % LARGEST_CHUNK, max(1, (len(images) - start) // (4 * threads)))
        yield images[start : start + size]
        start += size


def _extract_chunk(
    images: Sequence[ImageRef], blocks: Mapping[str, Block], cache: FeatureCache, measure: Measure
) -> Extracted:
    matrices = {key: np.zeros((len(images), block.width), block.dtype) for key, block in blocks.items()}
    failures: dict[int, str] = {}
    measured: list[tuple[int, dict[str, bytes]]] = []

    def wanted() -> Iterator[Wanted]:
        for row, image in enumerate(images):
            check_cancelled()
            try:
                source = open_source(image)
            except UnreadableImageError as error:
                failures[row] = str(error)
                continue
            entries = {key: entry_key(key, source.digest) for key, block in blocks.items() if block.cached}
            stored = cache.get(list(entries.values()))
            found = {key: stored[entry] for key, entry in entries.items() if entry in stored}
            for key, value in found.items():
                matrices[key][row] = np.frombuffer(value, blocks[key].dtype)
            if missing := tuple(key for key in blocks if key not in found):
                measured.append((row, entries))
                yield image, source, missing

    results = measure(wanted())
    from_cache = len(images) - len(failures) - len(measured)
    fresh = {}
    for (row, entries), values in zip(measured, results, strict=True):
        if isinstance(values, str):
            failures[row] = values
            continue
        for key, vector in values.items():
            matrices[key][row] = vector
            if key in entries:
                fresh[entries[key]] = matrices[key][row].tobytes()
    cache.put(fresh)
    return Extracted(matrices, failures, len(images), from_cache)
