"""Fetch a public data set."""

from pathlib import Path
from typing import Unpack

from histofuse.downloads.download import dataset_named, download_dataset
from histofuse.progress import log
from histofuse.storage import user_path
from histofuse.workflows.declarations import Watching
from histofuse.workflows.signatures import workflow
from histofuse.workflows.types import Location


@workflow
def download(dataset: str, *, out: Location, **options: Unpack[Watching]) -> Path:
    """Fetch a public data set from its official address, verify it and unpack it. Its terms are logged first.

    Parameters
    ----------
    dataset : str
        breakhis, breakhis-folds, pcam or idc.
    out : path
        The folder to put it in. A download that was stopped goes on from there.

    Returns
    -------
    Path
        The folder to give as `data`.

    Examples
    --------
    >>> import threading
    >>> cancel = threading.Event()
    >>> cancel.set()  # leave this out to fetch it
    >>> histofuse.download("idc", out="idc", cancel=cancel)
    Traceback (most recent call last):
    histofuse.errors.CancelledError: the call was cancelled. ...
    """
    log.warning("%s", dataset_named(dataset).terms)
    return download_dataset(dataset, user_path(out))
