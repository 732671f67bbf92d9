"""Measuring on the workers of a Dask cluster. The loop, and the cache, stay with the caller."""

import os
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from histofuse.arrays import Image
from histofuse.errors import ClusterError, UnreadableImageError
from histofuse.extraction.blocks import Block
from histofuse.extraction.loop import Wanted, one_thread_each
from histofuse.extraction.measuring import Job, Values, measure_jobs
from histofuse.images.reading import open_source
from histofuse.images.ref import ImageRef
from histofuse.progress import log

try:
    import distributed
except ImportError as missing:
    raise ClusterError("--scheduler needs Dask. Install the extra: pip install '.[cluster]'") from missing

_CONNECT_SECONDS = 10
_SECONDS_BETWEEN_LOOKS = 10
_FEWEST_CHUNKS_IN_FLIGHT = 8  # more than the first worker needs, for those that join later


class _Blocks(distributed.WorkerPlugin):
    """Dask gives a plugin to each worker once, even one that joins later, so weights load once a worker."""

    def __init__(self, blocks: Mapping[str, Block]) -> None:
        self.blocks = blocks

    def setup(self, worker: Any) -> None:
        self.limits = ExitStack()
        self.limits.enter_context(one_thread_each())

    def teardown(self, worker: Any) -> None:
        self.limits.close()


@contextmanager
def on_cluster(
    blocks: Mapping[str, Block], address: str, in_flight: int | None
) -> Iterator[tuple[Callable[[Iterable[Wanted]], list[Values | str]], int]]:
    """Yield the function that measures a chunk there, and how many threads should call it."""
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClusterError(f"cannot reach a Dask scheduler at {address}: {error}. Check that it is running.") from error
    name = f"histofuse-{uuid.uuid4().hex}"

    looking = threading.Lock()

    def wait_for_a_worker() -> None:
        with looking:
            if not client.nthreads():
                log.warning("Waiting for a worker to join %s", address)
                while not client.nthreads():
                    time.sleep(0.2)

    def measure(wanted: Iterable[Wanted]) -> list[Values | str]:
        tasks = [(ref._replace(path=os.path.abspath(ref.path)), source.digest, keys) for ref, source, keys in wanted]
        if not tasks:
            return []
        try:
            future = client.submit(partial(_measure_there, name, tasks), key=f"extract-{uuid.uuid4().hex}")
            while not future.done():
                with suppress(TimeoutError):
                    return list(future.result(_SECONDS_BETWEEN_LOOKS))
                wait_for_a_worker()
            return list(future.result())
        except (distributed.KilledWorker, CancelledError, OSError) as error:
            raise ClusterError(
                f"the cluster at {address} failed: {error}\nFinished images are cached: run the command again."
            ) from error

    with client:
        wait_for_a_worker()
        client.register_plugin(_Blocks(blocks), name=name)
        try:
            yield measure, in_flight or max(_FEWEST_CHUNKS_IN_FLIGHT, 2 * sum(client.nthreads().values()))
        finally:
            with suppress(Exception):  # the scheduler may be gone, and the first error is the one to show
                client.unregister_worker_plugin(name)


def _measure_there(plugin: str, tasks: list[tuple[ImageRef, bytes, tuple[str, ...]]]) -> list[Values | str]:
    blocks = distributed.get_worker().plugins[plugin].blocks
    return measure_jobs(blocks, (Job(partial(_decode, ref, digest), keys) for ref, digest, keys in tasks))


def _decode(ref: ImageRef, digest: bytes) -> Image:
    advice = "Every worker must see the same files at the same paths, and slides with the same dates."
    try:
        source = open_source(ref)
    except UnreadableImageError as error:
        raise ClusterError(f"a worker cannot read {ref.path}: {error}. {advice}") from error
    if source.digest != digest:
        raise ClusterError(f"a worker finds other content at {ref.path}. {advice}")
    return source.decode()
