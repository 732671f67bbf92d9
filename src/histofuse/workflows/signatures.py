"""Give a workflow the signature, the docstring and the checks that its declared options call for."""

import inspect
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from functools import wraps
from os import PathLike
from pathlib import Path
from threading import Event
from typing import Any, ParamSpec, TypeVar, get_args

from histofuse.arrays import python_value
from histofuse.errors import OptionError, suggestion
from histofuse.progress import watched
from histofuse.workflows.declarations import ByPosition, Declared, declared
from histofuse.workflows.types import Array, Classifier, DataFrame

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# By the first of these that an option can be.
_WORDS: dict[Any, str] = {
    Array: "a NumPy array or a DataFrame",
    Classifier: "a scikit-learn classifier, such as LogisticRegression()",
    Callable: "a function",
    Event: "a threading.Event",
    DataFrame: "the path of a folder or a table, or a DataFrame",
    Mapping: "a dict",
    Path: "the path of a file or a folder",
    Iterable: "a list",
    bool: "True or False",
    str: "text",
    float: "a number",
    int: "a whole number",
}
_ALSO_ACCEPTED = {float: int, bool: int}
_ONLY_FOR_EVALUATE = {
    "learner": "A scikit-learn classifier cannot be saved: a model file holds no code. Only `evaluate` takes one.",
    "features": "A model of your own features cannot be saved: it could take no image. Only `evaluate` takes them.",
}


def workflow(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Spell out a function's `**options: Unpack[…]`.

    It receives those that were given and are not None, checked, and runs under its `progress` and `cancel`.
    """
    signature = inspect.signature(function)
    *own, rest = signature.parameters.values()
    options = declared(get_args(rest.annotation)[0])
    known = [*(parameter.name for parameter in own), *options]

    @wraps(function)
    def call(*arguments: Any, **given: Any) -> Result:
        for name in sorted(given.keys() - known, reverse=True):
            advice = _ONLY_FOR_EVALUATE.get(name) or suggestion(name, options)
            raise OptionError(f"there is no option '{name}' here. {advice}")
        keywords = {
            name: _checked(options[name], value) if name in options else value
            for name, value in given.items()
            if value is not None or name not in options
        }
        watchers = [keywords.pop(name, None) for name in ("progress", "cancel")]
        # A workflow that another one calls stays under the same watch.
        with nullcontext() if watchers == [None, None] else watched(*watchers):
            return function(*arguments, **keywords)

    keywords = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=one.option.default, annotation=one.annotation)
        for name, one in options.items()
    ]
    call.__signature__ = signature.replace(parameters=own + keywords)  # type: ignore[attr-defined]
    call.__annotations__ = {one.name: one.annotation for one in own + keywords} | {
        "return": signature.return_annotation
    }
    flagged = [one for name, one in declared(ByPosition).items() if name in signature.parameters]
    entries = map(_entry, [*flagged, *options.values()])
    call.__doc__ = (inspect.getdoc(function) or "").replace("\nReturns\n", "".join(entries) + "\nReturns\n", 1)
    return call


def _checked(one: Declared, value: Any) -> Any:
    """A value from Python, which may be of any type, as one of the declared type."""
    value = Path(value) if isinstance(value, PathLike) else python_value(value)
    if not isinstance(value, tuple(kind for own in one.types for kind in (own, _ALSO_ACCEPTED.get(own, own)))):
        words = next(words for kind, words in _WORDS.items() if kind in one.types)
        raise OptionError(f"{one.name} is {value!r:.40}. Give {words}.")
    if isinstance(value, Iterator):  # it is read again for the report's command
        return list(value)
    return bool(value) if one.types == [bool] else value


def _entry(one: Declared) -> str:
    """An option's lines under Parameters."""
    words = textwrap.fill(f"{one.option.help} {one.option.python}", 112)
    default = "optional" if one.option.default is None else f"default {one.option.default!r}"
    heading = " or ".join(kind.__name__ for kind in one.types)
    if not one.option.required or one.annotation == one.annotation | None:
        heading += f", {default}"
    return f"{one.name} : {heading}\n{textwrap.indent(words, '    ')}\n"
