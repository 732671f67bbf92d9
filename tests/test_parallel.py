"""The one thread pool, and the thread counts that it borrows."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import histofuse
from histofuse.parallel import one_thread_each, parallel_map
from histofuse.workflows import transformer


def thread_counts():
    return {cv2.getNumThreads(), *(own["num_threads"] for own in threadpool_info() if own["user_api"] == "blas")}


@pytest.fixture
def three_threads():
    """Set on a thread that then ends, as OpenBLAS would stay reserved for this one."""

    def elsewhere(function, *arguments):
        with ThreadPoolExecutor(1) as other:
            return other.submit(function, *arguments).result()

    before, limits = cv2.getNumThreads(), elsewhere(threadpool_limits, 3, "blas")
    cv2.setNumThreads(3)
    yield
    cv2.setNumThreads(before)
    elsewhere(limits.restore_original_limits)


@pytest.mark.parametrize("threads", [1, 3])
def test_results_come_in_order_from_threads_of_one_core(threads, three_threads):
    with parallel_map(lambda n: (n, thread_counts()), range(20), threads, "Counting") as results:
        assert list(results) == [(n, {1}) for n in range(20)]
    assert thread_counts() == {3}


def test_a_failure_ends_the_work_and_its_threads(three_threads):
    started, before = [], set(threading.enumerate())
    with pytest.raises(ZeroDivisionError), parallel_map(lambda n: started.append(n) or 1 / n, range(99), 2) as results:
        list(results)
    assert len(started) <= 5
    assert (set(threading.enumerate()) - before, thread_counts()) == (set(), {3})


def test_overlapping_calls_leave_the_thread_counts_as_they_found_them(three_threads, monkeypatch):
    """The first call to start is the first to end, and its thread lives on."""
    inside, may_end, measure = threading.Event(), threading.Event(), transformer.measure_images

    def waiting(*arguments):
        inside.set()
        assert may_end.wait(60)
        return measure(*arguments)

    monkeypatch.setattr(transformer, "measure_images", waiting)
    with ThreadPoolExecutor(1) as other:
        with one_thread_each():
            second = other.submit(histofuse.ImageFeatures("apvec").transform, [np.zeros((8, 8, 3), np.uint8)])
            assert inside.wait(60)
        meanwhile = thread_counts()
        may_end.set()
        second.result()
        assert (meanwhile, thread_counts()) == ({1}, {3})
        with threadpool_limits(2, "blas"):  # the caller can still set them
            assert thread_counts() == {2, 3}


def test_overlapping_training_keeps_its_seeds_and_the_callers_random_state():
    import torch

    from histofuse.learning.pytorch.training import seeded

    def draws(seed):
        with seeded(seed):
            return [time.sleep(0.001) or torch.rand(1).item() for _ in range(10)]

    before, alone = torch.get_rng_state(), list(map(draws, range(3)))
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(draws, range(3))) == alone
    assert torch.equal(torch.get_rng_state(), before)
