"""Work on a pool of threads, each of which uses one core."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from typing import TypeVar

import cv2
from threadpoolctl import ThreadpoolController

from histofuse.progress import check_cancelled, progress

Item = TypeVar("Item")
Result = TypeVar("Result")


@contextmanager
def parallel_map(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    threads: int,
    what: str | None = None,
    *,
    size: Callable[[Item], int] = lambda item: 1,
    limit_libraries: bool = True,
) -> Iterator[Iterator[Result]]:
    """Map `function` over `items` on threads, and yield an iterator of the results in order.

    Only a few results are computed ahead. Leaving the block cancels the items that have not started, and waits for
    the others. With one thread, the caller's own does the work. `what` names a progress bar, on which an item counts
    for its `size`. Unless `limit_libraries` is false, the whole block runs under `one_thread_each`. The threads share
    the caller's context, and so its progress callback and its cancellation.
    """

    def work(item: Item) -> Result:
        check_cancelled()
        return function(item)

    with ExitStack() as stack:
        if limit_libraries:
            stack.enter_context(one_thread_each())
        results: Iterator[Result] = map(work, items)
        if threads > 1:
            pool = ThreadPoolExecutor(threads)
            stack.callback(pool.shutdown, cancel_futures=True)
            results = _in_order((pool.submit(copy_context().run, work, item) for item in items), ahead=2 * threads)
        if what:
            results = _counted(results, map(size, items), stack.enter_context(progress(what, sum(map(size, items)))))
        yield results


def _in_order(futures: Iterator[Future[Result]], ahead: int) -> Iterator[Result]:
    running: deque[Future[Result]] = deque()
    for future in futures:
        running.append(future)
        if len(running) > ahead:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


def _counted(results: Iterator[Result], sizes: Iterator[int], advance: Callable[[int], None]) -> Iterator[Result]:
    for result, size in zip(results, sizes, strict=True):
        advance(size)
        yield result


class _ProcessLimits:
    """The thread counts of BLAS and OpenCV. They belong to the process, so the last call to end restores them."""

    def __init__(self) -> None:
        self._lock, self._holders, self._restoring = threading.RLock(), 0, ExitStack()

    @contextmanager
    def held(self, blas: ThreadpoolController) -> Iterator[None]:
        with self._lock:
            self._holders += 1
            self._restoring.callback(cv2.setNumThreads, cv2.getNumThreads())
            cv2.setNumThreads(1)
            self._restoring.callback(blas.limit(limits=1).restore_original_limits)
            _let_other_threads_set(blas)
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._restoring.close()
                    _let_other_threads_set(blas)


def _let_other_threads_set(blas: ThreadpoolController) -> None:
    """threadpoolctl reserves OpenBLAS for the thread that set it, until that thread leaves a `with` block."""
    with blas.limit(limits=None):
        pass


_process_limits = _ProcessLimits()


@contextmanager
def one_thread_each() -> Iterator[None]:
    """Keep BLAS, OpenMP and OpenCV from starting threads inside ours. Calls may overlap, on any threads."""
    libraries = ThreadpoolController()
    with ExitStack() as stack:
        # OpenMP's count is each thread's own. Not a `with` block, which would keep OpenBLAS reserved.
        stack.callback(libraries.select(user_api="openmp").limit(limits=1).restore_original_limits)
        stack.enter_context(_process_limits.held(libraries.select(user_api="blas")))
        yield
