"""The options of one call, sorted into the records that the layers take."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import Any

from histofuse.cohort.options import DataOptions, SplitOptions
from histofuse.errors import OptionError, RecipeError
from histofuse.extraction.options import Compute
from histofuse.workflows.declarations import OPTIONS, ByPosition, declared
from histofuse.workflows.types import DataFrame


class Options:
    """What a call of `command` was given. `how[name]` is an option's value, or else its default."""

    def __init__(self, command: str, given: Mapping[str, Any]) -> None:
        self._command, self._given, self._declared = command, given, declared(OPTIONS[command])
        if "folds" in given and ("split_files" in given or given.get("split") in ("holdout", "official")):
            raise OptionError("a holdout or an official split has no folds. Leave --folds out.")
        split = self._fields_of(SplitOptions)
        if files := as_list(given.get("split_files", ())):
            split = {"split": "official", **split, "files": files}
        self.split, self.compute = SplitOptions(**split), Compute(**self._fields_of(Compute))

    def __getitem__(self, name: str) -> Any:
        return self._given.get(name, self._declared[name].option.default)

    @cached_property
    def data(self) -> DataOptions:
        return DataOptions(**self._fields_of(DataOptions))

    def command_line(self, *arguments: Any, **by_position: Any) -> str:
        """The command that repeats the call or, where none could, the Python, with a variable for each object."""
        given = {name: value for name, value in self._given.items() if name not in ("out", "overwrite")}
        options = {**by_position, **given, "out": self["out"]}
        objects = [
            name for name in given if isinstance(given[name], DataFrame) or self._declared[name].option.python_only
        ]
        if objects or any(isinstance(value, DataFrame) for value in arguments):
            words = ["table" if isinstance(value, DataFrame) else _python(value) for value in arguments]
            words += [f"{name}={name if name in objects else _python(value)}" for name, value in options.items()]
            return f"histofuse.{self._command}({', '.join(words)})"
        return command_line(self._command, arguments, options)

    def _fields_of(self, record: Any) -> dict[str, Any]:
        return {field.name: self._given[field.name] for field in fields(record) if field.name in self._given}


def as_list(given: Any) -> list[Any]:
    """One name or path stands for a list of it."""
    if hasattr(given, "columns"):  # iterating would give its headings
        raise OptionError("a DataFrame was given. Give one column, such as table['path'].")
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def command_line(command: str, arguments: Sequence[Any], options: Mapping[str, Any]) -> str:
    """The shell command that does what a call did."""
    known = declared(ByPosition) | declared(OPTIONS[command])
    words = ["histofuse", command, *map(str, arguments)]
    for name, value in options.items():
        # Whoever copies the command has not agreed to lose their files.
        if name == "overwrite":
            continue
        if isinstance(value, Mapping):
            value = [f"{key}={_toml(part)}" for key, part in value.items()]
        if value is True:
            words.append(known[name].flag)
        elif value is not None and value is not False:
            for part in [value] if hasattr(value, "model_dump") else as_list(value):
                words += [known[name].flag, _word(part)]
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


def _python(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_python, value))}]"
    return repr(_word(value) if isinstance(value, Path) or hasattr(value, "model_dump") else value)


def _toml(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) or value is None else str(value)
