"""The exceptions that a user can act on. Each message gives the cause and the fix."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class HistofuseError(Exception):
    """A refusal. The command line prints its message and exits with status 2.

    Examples
    --------
    >>> try:
    ...     histofuse.evaluate("absent.csv")
    ... except histofuse.HistofuseError as error:
    ...     print(error)
    absent.csv does not exist...
    """


class OptionError(HistofuseError, ValueError):
    """An option or argument has a value that cannot be used.

    Examples
    --------
    >>> histofuse.evaluate("cases.csv", fold=3)
    Traceback (most recent call last):
    histofuse.errors.OptionError: there is no option 'fold' here. Did you mean 'folds'?
    """


class DataError(HistofuseError):
    """A folder or table cannot be used as it is.

    Examples
    --------
    >>> histofuse.audit("absent.csv")
    Traceback (most recent call last):
    histofuse.errors.DataError: absent.csv does not exist...
    """


class UnreadableImageError(DataError):
    """One image cannot be read. The message is the cause alone, so that it fits in a list or a table cell.

    Examples
    --------
    >>> histofuse.read_image("absent.png")
    Traceback (most recent call last):
    histofuse.errors.UnreadableImageError: there is no such file
    """


class SplitError(DataError):
    """The cohort cannot be divided in the way that was asked for.

    Examples
    --------
    >>> histofuse.evaluate("cases.csv", "colour-only", folds=99)
    Traceback (most recent call last):
    histofuse.errors.SplitError: ...
    """


class SlideError(DataError):
    """A whole slide cannot be opened or tiled.

    Examples
    --------
    >>> try:
    ...     mapped = histofuse.slide("model.hfm", "case.tif")
    ... except histofuse.SlideError as error:
    ...     print(error)
    """


class RecipeError(HistofuseError):
    """A recipe, or one of its settings, is unknown or invalid.

    Examples
    --------
    >>> histofuse.load_recipe("defualt")
    Traceback (most recent call last):
    histofuse.errors.RecipeError: ...Did you mean 'default'?...
    """


class MissingExtraError(HistofuseError):
    """The work needs an optional part of the install.

    Examples
    --------
    >>> issubclass(histofuse.MissingExtraError, histofuse.HistofuseError)
    True
    """


class WeightsError(HistofuseError):
    """A pretrained network cannot be fetched or built.

    Examples
    --------
    >>> try:
    ...     found = histofuse.features("image.png", "densenet201+layers=stem+size=32")
    ... except histofuse.WeightsError as error:
    ...     print(error)
    """


class UnknownEncoderError(WeightsError):
    """`name` is no short name, timm model, hub id or local file. `caveat` says if timm could not be asked."""

    def __init__(self, message: str, name: str = "", caveat: str = "") -> None:
        super().__init__(f"{message} {caveat}".rstrip())
        self.name, self.caveat = name, caveat


class GatedWeightsError(WeightsError):
    """The hub gives these weights only to those who were granted access."""


class ModelFileError(HistofuseError):
    """A file is not a whole histofuse model that this release can open.

    Examples
    --------
    >>> histofuse.load_model("image.png")
    Traceback (most recent call last):
    histofuse.errors.ModelFileError: image.png is damaged, or is not a histofuse model...
    """


class OutputError(HistofuseError):
    """A result cannot be written, or writing it would destroy something.

    Examples
    --------
    >>> histofuse.train("cases.csv", out="model.hfm")
    Traceback (most recent call last):
    histofuse.errors.OutputError: model.hfm already exists...
    """


class DownloadError(HistofuseError):
    """A public data set cannot be fetched, verified or unpacked.

    Examples
    --------
    >>> issubclass(histofuse.DownloadError, histofuse.HistofuseError)
    True
    """


class ClusterError(HistofuseError):
    """A Dask cluster cannot be reached or used.

    Examples
    --------
    >>> issubclass(histofuse.ClusterError, histofuse.HistofuseError)
    True
    """


class CancelledError(HistofuseError):
    """A call was cancelled. Finished work stays in the cache.

    Examples
    --------
    >>> import threading
    >>> cancel = threading.Event()
    >>> histofuse.evaluate("cases.csv", "colour-only", cancel=cancel, progress=lambda report: cancel.set())
    Traceback (most recent call last):
    histofuse.errors.CancelledError: the call was cancelled...
    """


def first_line(error: BaseException) -> str:
    """What a library's error says, cut to fit inside a sentence."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")


def listing(lines: Sequence[str], most: int = 10) -> str:
    """The first few of many findings, one to an indented line."""
    shown = [*lines[:most], f"… and {len(lines) - most:,} more"] if len(lines) > most else lines
    return "\n".join(f"  {line}" for line in shown)


def suggestion(given: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest right name, or all of them when none is near."""
    by_folded = {name.casefold(): name for name in known}
    if nearest := get_close_matches(given.casefold(), by_folded, n=1):
        return f"Did you mean '{by_folded[nearest[0]]}'?"
    return f"Choose from: {', '.join(by_folded.values())}."
