"""Keyword arguments that several workflows share, sorted into the records that the layers take."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

from histofuse.arrays import python_value
from histofuse.cohort.options import DataOptions, SplitOptions
from histofuse.errors import OptionError, RecipeError, suggestion
from histofuse.extraction.options import Compute

Location = str | Path

COMPUTE = tuple(field.name for field in fields(Compute))
OUTPUT = ("overwrite",)
INPUTS = ("columns", "patient_pattern")
DATA = tuple(field.name for field in fields(DataOptions))
SPLIT = ("split", "folds", "repeats", "seed", "split_files")

_FLAGS = {
    "split_files": "split-file",
    "columns": "column",
    "settings": "set",
    "recipes": "recipe",
    "features": "feature",
    "tables": "table",
    "rows": "row",
}
_KINDS: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(("folds", "repeats", "seed", "tile", "workers"), (int, "a whole number")),
    **dict.fromkeys(("mpp", "model_mpp", "sensitivity"), (int | float, "a number")),
    **dict.fromkeys(("target", "split", "patient_pattern", "device", "precision", "scheduler"), (str, "text")),
    **dict.fromkeys(("test", "reference"), (str | Path, "the path of a folder or a table")),
    "overwrite": (int, "True or False"),
    "columns": (Mapping, "a dict, such as {'patient': 'Case ID'}"),
}


class Options(NamedTuple):
    data: DataOptions
    split: SplitOptions
    compute: Compute
    overwrite: bool


def sorted_options(given: Mapping[str, Any], allowed: Sequence[str]) -> Options:
    """Check keyword arguments against the `allowed` ones and OUTPUT, which every workflow takes, and group them."""
    allowed = (*allowed, *OUTPUT)
    for name in given:
        if name not in allowed:
            raise OptionError(f"there is no option '{name}' here. {suggestion(name, allowed)}")
    given = {name: checked(name, value) for name, value in given.items() if value is not None}
    if "folds" in given and ("split_files" in given or given.get("split") in ("holdout", "official")):
        raise OptionError("a holdout or an official split has no folds. Leave --folds out.")
    files = as_list(given.pop("split_files", ()))
    data, split, compute = ({name: given[name] for name in names if name in given} for names in (DATA, SPLIT, COMPUTE))
    if files:
        split = {"split": "official", **split, "files": files}
    return Options(DataOptions(**data), SplitOptions(**split), Compute(**compute), bool(given.get("overwrite")))


def checked(name: str, value: Any) -> Any:
    """An option from Python, which may be of any type."""
    value = python_value(value)
    kind, words = _KINDS.get(name, (object, ""))
    if value is not None and not isinstance(value, kind):
        raise OptionError(f"{name} is {value!r:.40}. Give {words}.")
    return value


def as_list(given: Any) -> list[Any]:
    """One name or path stands for a list of it."""
    if hasattr(given, "columns"):  # iterating would give its headings
        raise OptionError("a DataFrame was given. Give one column, such as table['path'], or the table's file.")
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def command_line(command: str, arguments: Sequence[Location], options: Mapping[str, Any]) -> str:
    """The shell command that does what a call did."""
    words = ["histofuse", command, *map(str, arguments)]
    for name, value in options.items():
        if name in OUTPUT:  # whoever copies the command has not agreed to lose their files
            continue
        flag = "--" + _FLAGS.get(name, name).replace("_", "-")
        if isinstance(value, Mapping):
            value = [f"{key}={_toml(part)}" for key, part in value.items()]
        if value is True:
            words.append(flag)
        elif value is not None and value is not False:
            for part in [value] if hasattr(value, "model_dump") else as_list(value):
                words += [flag, _word(part)]
    return shlex.join(words)


def _word(value: Any) -> str:
    """A recipe object goes by its name only if that name would load it."""
    from histofuse.recipe import Recipe, load_recipe

    if not isinstance(value, Recipe):
        return str(value)
    with suppress(RecipeError):
        if load_recipe(value.name) == value:
            return value.name
    return "YOUR-RECIPE.toml"


def _toml(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) or value is None else str(value)
