"""Fetch a public data set."""

from pathlib import Path

from histofuse.downloads.download import dataset_named, download_dataset
from histofuse.progress import log
from histofuse.storage import user_path
from histofuse.workflows.declarations import Location


def download(dataset: str, *, out: Location) -> Path:
    """Show its terms, then fetch, verify and unpack it. Returns the folder to give as DATA."""
    log.warning("%s", dataset_named(dataset).terms)
    return download_dataset(dataset, user_path(out))
