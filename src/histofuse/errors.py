"""The exceptions that a user can act on. Each message gives the cause and the fix."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class HistofuseError(Exception):
    """A refusal. The command line prints its message and exits with status 2."""


class OptionError(HistofuseError, ValueError):
    """An option or argument has a value that cannot be used."""


class DataError(HistofuseError):
    """A folder or table cannot be used as it is."""


class UnreadableImageError(DataError):
    """One image cannot be read. The message is the cause alone, so that it fits in a list or a table cell."""


class SplitError(DataError):
    """The cohort cannot be divided in the way that was asked for."""


class SlideError(DataError):
    """A whole slide cannot be opened or tiled."""


class RecipeError(HistofuseError):
    """A recipe, or one of its settings, is unknown or invalid."""


class MissingExtraError(HistofuseError):
    """The work needs an optional part of the install."""


class WeightsError(HistofuseError):
    """A pretrained network cannot be fetched or built."""


class UnknownEncoderError(WeightsError):
    """`name` is no short name, timm model, hub id or local file. `caveat` says if timm could not be asked."""

    def __init__(self, message: str, name: str = "", caveat: str = "") -> None:
        super().__init__(f"{message} {caveat}".rstrip())
        self.name, self.caveat = name, caveat


class GatedWeightsError(WeightsError):
    """The hub gives these weights only to those who were granted access."""


class ModelFileError(HistofuseError):
    """A file is not a whole histofuse model that this release can open."""


class OutputError(HistofuseError):
    """A result cannot be written, or writing it would destroy something."""


class DownloadError(HistofuseError):
    """A public data set cannot be fetched, verified or unpacked."""


class ClusterError(HistofuseError):
    """A Dask cluster cannot be reached or used."""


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
