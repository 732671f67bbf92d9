"""Turn the workflows' declared options into flags."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from typing import Annotated, Any

from typer import Option

from histofuse.errors import OptionError
from histofuse.workflows.declarations import OPTIONS, ByPosition, Computing, Data, Declared, Split, declared

_PANELS = {
    name: panel
    for panel, group in {"Data": Data, "Split": Split, "Compute": Computing}.items()
    for name in declared(group)
}


def with_options(*by_position: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the flags of the workflow of its name. It receives those that were given as `**options`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        options = {name: declared(ByPosition)[name] for name in by_position} | declared(OPTIONS[command.__name__])

        @wraps(command)
        def run(**given: Any) -> None:
            given = {name: value for name, value in given.items() if name not in options or _was_given(value)}
            command(**{name: _PARSERS[name](value) if name in _PARSERS else value for name, value in given.items()})

        own = [own for own in inspect.signature(command).parameters.values() if own.kind != own.VAR_KEYWORD]
        added = [_parameter(one) for one in options.values() if not one.option.python_only]
        run.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in own + added}
        return run

    return decorate


def _parameter(one: Declared) -> inspect.Parameter:
    """A flag that is not given is None or False, and is left to the workflow's default."""
    option, repeated = one.option, Iterable in one.types or Mapping in one.types
    kind: Any = list[str] if repeated else one.types[0]
    words = option.help + " Can be repeated." * repeated
    if option.default not in (None, ()) and kind is not bool:
        words += f" Default: {option.default}."
    flag = Option(one.flag, help=words, rich_help_panel=_PANELS.get(one.name), show_default=False)
    unset = False if kind is bool else None
    return inspect.Parameter(
        one.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if option.required else unset,
        annotation=Annotated[kind, flag],
    )


def _was_given(value: Any) -> bool:
    return value is not None and value is not False and value != []


def _settings(given: list[str]) -> dict[str, Any]:
    from histofuse.recipe.loading import parse_setting

    return dict(map(parse_setting, given))


def _columns(given: list[str]) -> dict[str, str]:
    if bare := [pair for pair in given if "=" not in pair]:
        raise OptionError(f'--column {bare[0]} does not say which column it is. Write it as in patient="Case ID".')
    return {name.strip().lower(): heading for name, _, heading in (pair.partition("=") for pair in given)}


_PARSERS: dict[str, Callable[[list[str]], Any]] = {"settings": _settings, "columns": _columns}
