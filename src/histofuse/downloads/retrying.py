"""Try a request again, after the wait that the server asks for or else a growing one. The policy is urllib3's."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from urllib3 import Retry
from urllib3.exceptions import InvalidHeader, MaxRetryError

from histofuse.errors import DownloadError
from histofuse.progress import log

Result = TypeVar("Result")

RETRIES = Retry(total=5, backoff_factor=1)  # waits of 0, 2, 4, 8 and 16 seconds
LONGEST_WAIT_SECONDS = 900


class Interruption(Exception):
    """A fault that may pass. `retry_after` is the server's header, in seconds or as a date."""

    def __init__(self, cause: str, advice: str = "Check the connection", retry_after: str | None = None) -> None:
        super().__init__(cause)
        self.advice, self.asked_seconds = advice, 0.0
        with suppress(InvalidHeader):
            self.asked_seconds = RETRIES.parse_retry_after(retry_after or "0")


def retried(url: str, attempt: Callable[[], Result], headway: Callable[[], int] = int) -> Result:
    """Repeat `attempt` until it is not interrupted. The count of tries starts afresh whenever `headway` grows."""
    retries, farthest = RETRIES, headway()
    while True:
        try:
            return attempt()
        except Interruption as fault:
            if (reached := headway()) > farthest:
                retries, farthest = RETRIES, reached
            try:
                retries = retries.increment()
            except MaxRetryError:
                raise _given_up(url, fault, fault.advice) from fault
            wait = max(fault.asked_seconds, retries.get_backoff_time())
            if wait > LONGEST_WAIT_SECONDS:
                raise _given_up(url, fault, f"Wait {wait / 60:.0f} minutes, as it asks,") from fault
            if wait:
                log.warning("%s: %s. Trying again in %.0f s.", url, fault, wait)
                time.sleep(wait)


def _given_up(url: str, fault: Interruption, advice: str) -> DownloadError:
    return DownloadError(f"cannot download {url}: {fault}. {advice} and run this again: it will resume.")
