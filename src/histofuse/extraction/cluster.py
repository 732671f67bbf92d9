"""Measuring on the workers of a Dask cluster. The loop, and the cache, stay with the caller."""

import os
import threading
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import Any

from histofuse.errors import ClusterError, HistofuseError, MissingExtraError, UnreadableImageError
from histofuse.extraction.blocks import Block
from histofuse.extraction.local import Measure, Wanted
from histofuse.extraction.measuring import Job, Values, measure_jobs
from histofuse.extras import needs_extra
from histofuse.images.reading import open_source
from histofuse.images.ref import ImageRef
from histofuse.images.samples import Decoded
from histofuse.parallel import one_thread_each
from histofuse.progress import check_cancelled, log

try:
    import distributed
except ImportError as missing:
    raise MissingExtraError(needs_extra("cluster", "--scheduler")) from missing

_CONNECT_SECONDS = 10
_SECONDS_BETWEEN_LOOKS = 5
_SECONDS_A_CALL = 3
_MOST_SECONDS_OF_SILENCE = 120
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


class _Connection:
    """One run's client. Every wait is short and repeated, so that Ctrl-C or a silent scheduler can end it."""

    def __init__(self, address: str) -> None:
        try:
            self._client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ClusterError(
                f"cannot reach a Dask scheduler at {address}: {error}. Check that it is running."
            ) from error
        self._address, self._name = address, f"histofuse-{uuid.uuid4().hex}"
        self._looking, self._closed = threading.Lock(), threading.Event()

    def start(self, blocks: Mapping[str, Block]) -> int:
        """The number of threads that the workers have."""
        with self._failing_clearly():
            threads = self._wait_for_a_worker()
            self._client.register_plugin(_Blocks(blocks), name=self._name)
        return threads

    def measure(self, wanted: Iterable[Wanted]) -> list[Values | str]:
        tasks = [(ref._replace(path=os.path.abspath(ref.path)), source.digest, keys) for ref, source, keys in wanted]
        if not tasks:
            return []
        with self._failing_clearly():
            future = self._client.submit(partial(_measure_there, self._name, tasks), key=f"extract-{uuid.uuid4().hex}")
            while not future.done():
                with suppress(TimeoutError):
                    return list(future.result(_SECONDS_BETWEEN_LOOKS))
                self._wait_for_a_worker()
            return list(future.result())

    def close(self) -> None:
        self._closed.set()
        client = self._client
        with suppress(Exception):  # the scheduler may be gone, and the first error is the one to show
            client.sync(client.scheduler.unregister_worker_plugin, name=self._name, callback_timeout=_SECONDS_A_CALL)
        with suppress(Exception):
            client.close(_SECONDS_A_CALL)

    def _wait_for_a_worker(self) -> int:
        with self._looking:
            if not (threads := self._threads()):
                log.warning("Waiting for a worker to join %s", self._address)
                while not (threads := self._threads()):
                    check_cancelled()
                    time.sleep(0.2)
        return threads

    def _threads(self) -> int:
        deadline = time.monotonic() + _MOST_SECONDS_OF_SILENCE
        while self._client.status == "running" and not self._closed.is_set() and time.monotonic() < deadline:
            with suppress(TimeoutError):
                return int(sum(self._client.nthreads(callback_timeout=_SECONDS_A_CALL).values()))
        raise ConnectionError("its scheduler has stopped answering")

    @contextmanager
    def _failing_clearly(self) -> Iterator[None]:
        try:
            yield
        except HistofuseError:
            raise
        except Exception as error:  # Dask passes on any kind, from any of the machines
            cause = " ".join(str(error).split())[:300] or type(error).__name__
            raise ClusterError(
                f"the cluster at {self._address} failed: {cause}\nCheck that its scheduler and workers are running, "
                "and have this release of histofuse. Finished images are cached: run the command again."
            ) from error


@contextmanager
def on_cluster(blocks: Mapping[str, Block], address: str, in_flight: int | None) -> Iterator[tuple[Measure, int]]:
    """Yield the function that measures a chunk there, and how many threads should call it."""
    with closing(_Connection(address)) as connection:
        threads = connection.start(blocks)
        yield connection.measure, in_flight or max(_FEWEST_CHUNKS_IN_FLIGHT, 2 * threads)


def _measure_there(plugin: str, tasks: list[tuple[ImageRef, bytes, tuple[str, ...]]]) -> list[Values | str]:
    blocks = distributed.get_worker().plugins[plugin].blocks
    return measure_jobs(blocks, (Job(partial(_decode, ref, digest), keys) for ref, digest, keys in tasks))


def _decode(ref: ImageRef, digest: bytes) -> Decoded:
    advice = "Every worker must see the same files at the same paths, and slides with the same dates."
    try:
        source = open_source(ref)
    except UnreadableImageError as error:
        raise ClusterError(f"a worker cannot read {ref.path}: {error}. {advice}") from error
    if source.digest != digest:
        raise ClusterError(f"a worker finds other content at {ref.path}. {advice}")
    return source.decode_with_doubt()
