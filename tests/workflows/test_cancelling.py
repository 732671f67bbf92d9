"""Progress callbacks, and calls that are cancelled."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import histofuse
from histofuse.parallel import parallel_map
from histofuse.progress import check_cancelled, watched


def cancelling(task, after=1):
    """Options that cancel a call from its callback, and the reports that the callback got."""
    cancel, reports = threading.Event(), []

    def progress(report):
        reports.append(report)
        if report.task.startswith(task) and report.done >= after:
            cancel.set()

    return {"cancel": cancel, "progress": progress}, reports


def test_each_task_counts_up_to_its_total(synthetic):
    reports = []
    histofuse.evaluate(synthetic, "colour-only", folds=3, progress=reports.append)
    for task, total in {"Extracting features": 96, "Fitting colour-only": 3}.items():
        counts = [report.done for report in reports if (report.task, report.total) == (task, total)]
        assert (counts[0], counts[-1], counts) == (0, total, sorted(counts))


@pytest.mark.parametrize("workers", [1, 2])
def test_a_cancelled_call_stops_writes_nothing_and_keeps_its_cache(workers, synthetic, tmp_path, empty_cache):
    options, reports = cancelling("Extracting")
    with pytest.raises(histofuse.CancelledError):
        histofuse.evaluate(synthetic, "colour-only", out=tmp_path / "out", workers=workers, **options)
    assert len(reports) == 2
    assert not (tmp_path / "out").exists()
    assert reports[-1].done <= histofuse.evaluate(synthetic, "colour-only", folds=2).metrics["run"]["from_cache"] < 96


@pytest.mark.parametrize(
    ("command", "task", "out"),
    [
        ("train", "Extracting", "m.hfm"),
        ("audit", "Fitting", ""),
        ("predict", "Extracting", "p.csv"),
        ("explain", "Explaining", ""),
    ],
)
def test_no_command_leaves_a_part_of_its_output(command, task, out, synthetic, synthetic_files, tmp_path):
    arguments = {"train": [synthetic, "colour-only"], "audit": [synthetic]}.get(command) or [
        histofuse.train(synthetic, "colour-only"),
        synthetic_files[:3],
    ]
    with pytest.raises(histofuse.CancelledError):
        getattr(histofuse, command)(*arguments, out=tmp_path / "out" / out, **cancelling(task, after=2)[0])
    assert not (tmp_path / "out").exists()


def test_training_a_network_stops_at_the_next_batch(synthetic, empty_cache):
    options, reports = cancelling("Training", after=3)
    with pytest.raises(histofuse.CancelledError):
        histofuse.train(synthetic, "colour-only+learner.kind=ann+learner.batch=8", **options)
    assert reports[-1][:2] == ("Training", 3)


def test_another_thread_can_stop_the_workers_in_the_middle_of_their_items():
    cancel, started = threading.Event(), threading.Barrier(3)

    def work(_):
        started.wait(30)
        cancel.wait(30)
        check_cancelled()

    def call():
        with watched(cancel=cancel), parallel_map(work, range(2), 2) as results:
            list(results)

    with ThreadPoolExecutor(1) as other:
        running = other.submit(call)
        started.wait(30)
        cancel.set()
        assert isinstance(running.exception(), histofuse.CancelledError)


def test_a_callbacks_own_error_ends_the_call(synthetic):
    with pytest.raises(ZeroDivisionError):
        histofuse.features(synthetic, "hu", progress=lambda report: report.done and 1 / 0)


def test_overlapping_calls_keep_their_own_callbacks_and_events(synthetic_files):
    both_running, cancel = threading.Barrier(2), threading.Event()
    reports = {10: [], 20: []}

    def call(count, **options):
        def progress(report):
            reports[count].append(report)
            if not report.done:
                both_running.wait(30)
                cancel.set()
                histofuse.features(synthetic_files[0], "hu")  # nor does a call inside a callback

        return histofuse.features(synthetic_files[:count], "hu", workers=2, progress=progress, **options)

    with ThreadPoolExecutor(2) as threads:
        stopped, finished = threads.submit(call, 10, cancel=cancel), threads.submit(call, 20)
    assert isinstance(stopped.exception(), histofuse.CancelledError)
    assert len(finished.result().paths) == reports[20][-1].done == 20
    assert [{report.total for report in own} for own in reports.values()] == [{10}, {20}]
