"""Keyword arguments that several workflows share, sorted into the records that the layers take."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

from histofuse.cohort.options import DataOptions, SplitOptions
from histofuse.errors import OptionError, suggestion
from histofuse.extraction.options import Compute

Location = str | Path

COMPUTE = tuple(field.name for field in fields(Compute))
INPUTS = ("columns", "patient_pattern")
DATA = tuple(field.name for field in fields(DataOptions))
SPLIT = ("split", "folds", "repeats", "seed", "split_files")

_FLAGS = {
    "split_files": "split-file",
    "columns": "column",
    "settings": "set",
    "recipes": "recipe",
    "features": "feature",
}


class Options(NamedTuple):
    data: DataOptions
    split: SplitOptions
    compute: Compute


def sorted_options(given: Mapping[str, Any], allowed: Sequence[str]) -> Options:
    for name in given:
        if name not in allowed:
            raise OptionError(f"there is no option '{name}' here. {suggestion(name, allowed)}")
    given = {name: value for name, value in given.items() if value is not None}
    files = as_list(given.pop("split_files", ()))
    data, split, compute = ({name: given[name] for name in names if name in given} for names in (DATA, SPLIT, COMPUTE))
    if files:
        split = {"split": "official", **split, "files": files}
    return Options(DataOptions(**data), SplitOptions(**split), Compute(**compute))


def as_list(given: Any) -> list[Any]:
    """One name or path stands for a list of it."""
    return [given] if isinstance(given, str | Path) else list(given)


def command_line(command: str, arguments: Sequence[Location], options: Mapping[str, Any]) -> str:
    """The shell command that does what a call did."""
    words = ["histofuse", command, *map(str, arguments)]
    for name, value in options.items():
        flag = "--" + _FLAGS.get(name, name).replace("_", "-")
        if isinstance(value, Mapping):
            value = [f"{key}={_toml(part)}" for key, part in value.items()]
        if value is True:
            words.append(flag)
        elif value is not None and value is not False:
            for part in value if isinstance(value, list | tuple) else [value]:
                words += [flag, str(part if isinstance(part, str | Path | int | float) else part.name)]
    return shlex.join(words)


def _toml(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) or value is None else str(value)
