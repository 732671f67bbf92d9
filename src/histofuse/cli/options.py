"""Options that several commands share, each declared once."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from typer import Option

from histofuse.errors import OptionError

Group = dict[str, Any]


def _group(panel: str, **options: tuple[Any, ...]) -> Group:
    """Each option is (type, help, *flags). One that is not given is left to the workflow's default."""
    return {
        name: Annotated[
            kind if kind is bool else kind | None, Option(*flags, help=words, rich_help_panel=panel, show_default=False)
        ]
        for name, (kind, words, *flags) in options.items()
    }


def only(group: Group, *names: str) -> Group:
    return {name: group[name] for name in names}


SETTINGS = _group(
    "Options", settings=(list[str], "Change a setting of the recipe: KEY=VALUE, such as learner.C=4.", "--set")
)
OUTPUT = _group(
    "Options",
    overwrite=(
        bool,
        "Also replace a model, and files that were edited or that histofuse did not write.",
        "--overwrite",
    ),
)
DATA = _group(
    "Data",
    target=(str, "What to learn: diagnosis (the default) or subtype."),
    columns=(list[str], 'Name a table\'s column, as in patient="Case ID".', "--column"),
    patient_pattern=(str, "A regular expression that finds the patient in a file name."),
    positive=(str, "The positive class, where it is not plain."),
    magnification=(str, "Keep only this magnification, such as 100."),
    mpp=(float, "Microns a pixel: of the images, or of the tiles to cut from a table of slides."),
    tile=(int, "The side of those tiles in pixels. Default 256."),
    bag=(str, "The column whose rows share one label and one answer; or none, for tiles that take their slide's."),
)
INPUTS = only(DATA, "columns", "patient_pattern")
SPLIT = _group(
    "Split",
    split=(str, "patient (the default), holdout, official, or image to ignore patients."),
    folds=(int, "Default 5."),
    repeats=(int, "How many times to draw the folds. Default 1."),
    seed=(int, "Default 0."),
    split_files=(list[str], "A file, or folder of files, that gives the split. Can be repeated.", "--split-file"),
)
PROTOCOL = _group(
    "Split",
    by_magnification=(bool, "Fit a model for each magnification.", "--by-magnification"),
    test=(str, "Score on this second cohort instead of folds."),
)
COMPUTE = _group(
    "Compute",
    device=(str, "auto (the default), cpu, cuda, cuda:N or mps."),
    workers=(int, "Threads. Default: one a core."),
    precision=(str, "full (the default), or fast for 16-bit networks where that is quicker."),
    scheduler=(str, "The address of a Dask scheduler to extract features on."),
    skip_unreadable=(bool, "Go on without images that cannot be read, and list them.", "--skip-unreadable"),
)


def taking(*groups: Group) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add options to a command, which receives those that were given as `**options`."""
    shared = {name: annotation for group in groups for name, annotation in group.items()}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(**given: Any) -> None:
            given = {name: value for name, value in given.items() if name not in shared or _was_given(value)}
            command(**{name: _PARSERS[name](value) if name in _PARSERS else value for name, value in given.items()})

        own = [own for own in inspect.signature(command).parameters.values() if own.kind != own.VAR_KEYWORD]
        added = [
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=False if kind.__origin__ is bool else None,
                annotation=kind,
            )
            for name, kind in shared.items()
        ]
        run.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in own + added}
        return run

    return decorate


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
