"""Report progress, and stop when asked to.

Progress goes to the call's own callback if it has one, to a bar on a terminal, and otherwise to an occasional log line.
"""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import timedelta
from typing import NamedTuple

from histofuse.errors import CancelledError

log = logging.getLogger("histofuse")

SECONDS_BETWEEN_LINES = 15


class Progress(NamedTuple):
    """How far one task of a call has come. A call's `progress` callback receives these.

    Attributes
    ----------
    task : str
        Such as "Extracting features".
    done, total : int
        In the task's own units, such as images or folds. Training can end early.

    Examples
    --------
    >>> reports = []
    >>> found = histofuse.features("image.png", "lbp", progress=reports.append)
    >>> reports[-1]
    Progress(task='Extracting features', done=1, total=1)
    """

    task: str
    done: int
    total: int


@dataclass(frozen=True)
class _Watcher:
    callback: Callable[[Progress], object] | None = None
    cancel: threading.Event | None = None
    turns: threading.Lock = field(default_factory=threading.Lock)  # at the callback
    failures: list[BaseException] = field(default_factory=list)  # of the callback, which stop every thread


_NO_ONE = _Watcher()
_watcher: ContextVar[_Watcher] = ContextVar("watcher", default=_NO_ONE)


@contextmanager
def watched(
    callback: Callable[[Progress], object] | None = None, cancel: threading.Event | None = None
) -> Iterator[None]:
    """Give the work in this block its own callback and cancelling event, or none. `parallel_map` hands them on."""
    token = _watcher.set(_Watcher(callback, cancel))
    try:
        check_cancelled()
        yield
    finally:
        _watcher.reset(token)


def check_cancelled() -> None:
    """Raise if the current call has been cancelled. It is cheap, so a long loop calls it at each turn."""
    watcher = _watcher.get()
    if watcher.failures:
        raise watcher.failures[0]
    if watcher.cancel is not None and watcher.cancel.is_set():
        raise CancelledError("the call was cancelled. Finished work is cached, so calling again goes on from there.")


@contextmanager
def progress(what: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with each amount of work done. It raises if the call has been cancelled."""
    watcher = _watcher.get()
    with (
        nullcontext(_reporter_of(watcher, what, total)) if watcher.callback is not None else _shown(what, total) as show
    ):

        def advance(amount: int) -> None:
            show(amount)
            check_cancelled()

        advance(0)
        yield advance


def _reporter_of(watcher: _Watcher, what: str, total: int) -> Callable[[int], None]:
    done = 0

    def report(amount: int) -> None:
        nonlocal done
        assert watcher.callback is not None
        with watcher.turns:
            check_cancelled()
            done += amount
            try:
                with watched():  # the callback may itself call histofuse
                    watcher.callback(Progress(what, done, total))
            except BaseException as error:
                watcher.failures.append(error)
                raise

    return report


@contextmanager
def _shown(what: str, total: int) -> Iterator[Callable[[int], None]]:
    if not sys.stderr.isatty():
        yield _logger_of(what, total)
        return
    from rich import progress as bars
    from rich.console import Console

    name = bars.TextColumn("{task.description}", markup=False)
    columns = name, bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeRemainingColumn()
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task(what, total=total)
        yield lambda amount: bar.advance(task, amount)


def _logger_of(what: str, total: int) -> Callable[[int], None]:
    started = last_line = time.monotonic()
    done = 0

    def advance(amount: int) -> None:
        nonlocal done, last_line
        done += amount
        now = time.monotonic()
        if now - last_line >= SECONDS_BETWEEN_LINES and 0 < done < total:
            last_line = now
            left = timedelta(seconds=round((now - started) * (total - done) / done))
            log.info("%s: %s of %s, %s left", what, f"{done:,}", f"{total:,}", left)

    return advance
