"""Real scheduler and worker processes, on loopback."""

import json
import signal
import socket
import subprocess
import sys
import threading

import numpy as np
import pytest

import histofuse
from histofuse.errors import ClusterError
from histofuse.extraction.blocks import PROFILE
from histofuse.extraction.loop import extract, stream
from histofuse.extraction.options import Compute
from histofuse.images.ref import ImageRef
from histofuse.images.synthetic import write_synthetic_cohort
from histofuse.method.method import methods_for
from histofuse.progress import log
from tests.slide_files import write_slide

distributed = pytest.importorskip("distributed")

DASK = [sys.executable, "-m", "dask"]
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask")
    file = folder / "scheduler.json"
    scheduler = subprocess.Popen([*DASK, "scheduler", *LOOPBACK, "--port", "0", "--scheduler-file", file], **QUIET)
    worker = [*DASK, "worker", *LOOPBACK, "--scheduler-file", file, "--nthreads", "1", "--no-nanny"]
    workers = [subprocess.Popen(worker, cwd=folder, **QUIET) for _ in range(2)]
    try:
        with distributed.Client(scheduler_file=file, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield json.loads(file.read_text())["address"], workers
    finally:
        for process in [*workers, scheduler]:
            process.kill()
            process.wait()


def test_a_slide_on_the_cluster_equals_one_on_threads(cluster, tiny_model, synthetic_files, tmp_path, monkeypatch):
    patches = {(64 * n, 64): histofuse.read_image(file) for n, file in enumerate(synthetic_files[::8])}
    write_slide(slide := tmp_path / "s.tif", (3072, 2560), patches, mpp=0.5)
    maps = []
    for name, scheduler in (("cluster", cluster[0]), ("threads", None)):
        monkeypatch.setenv("HISTOFUSE_CACHE", str(tmp_path / name))
        maps += histofuse.slide(tiny_model, slide, scheduler=scheduler).maps
    assert len(maps[0].answers) == len(patches)
    np.testing.assert_array_equal(maps[0].answers.probabilities, maps[1].answers.probabilities)


def test_results_are_complete_and_identical_when_a_worker_is_killed(cluster, tiny_recipe, tmp_path, monkeypatch):
    address, workers = cluster
    files = sorted(write_synthetic_cohort(tmp_path / "cohort", patients=8, images=60, size=48, seed=5).rglob("*.png"))
    images = [ImageRef(str(file)) for file in files]
    blocks = methods_for([histofuse.load_recipe(tiny_recipe)], images, Compute("cpu"))[0].training_blocks()
    monkeypatch.setenv("HISTOFUSE_CACHE", str(tmp_path / "on the cluster"))
    chunks = []
    for chunk in stream(images, blocks, Compute(scheduler=address)):
        if len(chunks) == 1:
            workers[0].kill()
        chunks.append(chunk)
    monkeypatch.setenv("HISTOFUSE_CACHE", str(tmp_path / "on threads"))
    here = extract(images, blocks, Compute("cpu"))
    assert (len(chunks) > 20, here.from_cache, workers[0].wait(10) != 0) == (True, 0, True)
    for block in blocks:
        np.testing.assert_array_equal(
            np.vstack([chunk.matrices[block.key] for chunk in chunks]), here.matrices[block.key]
        )


def test_a_scheduler_that_is_not_there(synthetic_files, monkeypatch):
    monkeypatch.setattr("histofuse.extraction.cluster._CONNECT_SECONDS", 0.5)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(ClusterError, match="cannot reach a Dask scheduler"):
            histofuse.features(synthetic_files[0], "apvec", scheduler=f"tcp://127.0.0.1:{reserved.getsockname()[1]}")


def test_when_the_last_worker_dies_it_says_so_and_goes_on_with_the_next(
    synthetic_files, empty_cache, monkeypatch, caplog
):
    monkeypatch.setattr("histofuse.extraction.cluster._SECONDS_BETWEEN_LOOKS", 0.1)
    options = {"processes": False, "protocol": "inproc://", "dashboard_address": None, "threads_per_worker": 1}
    images, rows = [ImageRef(str(file)) for file in synthetic_files], 0
    with distributed.LocalCluster(n_workers=1, **options) as cluster:
        chunks = stream(images, [PROFILE], Compute(scheduler=cluster.scheduler_address, workers=1))
        rows += next(chunks).rows
        cluster.scale(0)
        cluster.sync(cluster._correct_state)
        threading.Timer(1.5, cluster.scale, [1]).start()
        rows += sum(chunk.rows for chunk in chunks)
    assert (rows, "Waiting for a worker" in caplog.text) == (len(images), True)


@pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")
@pytest.mark.parametrize("fault", ["SIGKILL", "SIGSTOP"])
def test_a_scheduler_that_dies_or_hangs_while_it_has_no_worker(fault, synthetic_files, tmp_path, monkeypatch):
    for name in ("_CONNECT_SECONDS", "_SECONDS_A_CALL", "_MOST_SECONDS_OF_SILENCE"):
        monkeypatch.setattr(f"histofuse.extraction.cluster.{name}", 2)
    file = tmp_path / "scheduler.json"
    scheduler = subprocess.Popen([*DASK, "scheduler", *LOOPBACK, "--port", "0", "--scheduler-file", file], **QUIET)
    monkeypatch.setattr(log, "warning", lambda *_: scheduler.send_signal(getattr(signal, fault)))
    try:
        with distributed.Client(scheduler_file=file, timeout=120, set_as_default=False) as client:
            address = client.scheduler.address
        with pytest.raises(ClusterError, match="its scheduler and workers are running"):
            histofuse.features(synthetic_files[0], "apvec", scheduler=address)
    finally:
        scheduler.kill()
        scheduler.wait()
