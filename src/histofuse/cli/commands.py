"""Each command calls the workflow of its name, and prints what came of it."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

import histofuse
from histofuse.cli.options import with_options

app = Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

Data = Annotated[str, Argument(metavar="DATA", help="A BreaKHis, PCam or IDC folder, folders by class, or a table.")]
Model = Annotated[str, Argument(metavar="MODEL", help="A .hfm file from `train`.")]
Paths = Annotated[list[str], Argument(metavar="PATH...", help="Images, folders, or one table with a path column.")]
Folder = Annotated[Path, Option("--out", help="The folder to write to.")]

SOME_UNREADABLE = 1


def _terminal() -> Any:
    from histofuse.reports import terminal

    return terminal


def _finish(written: Path, unreadable: list[dict[str, str]]) -> None:
    _terminal().show_ending(written, unreadable)
    raise Exit(SOME_UNREADABLE if unreadable else 0)


def _show_version(asked: bool) -> None:
    if asked:
        print(histofuse.__version__)
        raise Exit


@app.callback()
def _root(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Classify breast histopathology images, and learn how well a model does on new patients. For research only."""


@app.command()
@with_options("recipe")
def demo(out: Folder = Path("demo"), **options: Any) -> None:
    """Run the real pipeline on a small synthetic cohort."""
    _terminal().show(histofuse.demo(out, **options).overview())
    _finish(out / "report.html", [])


@app.command()
@with_options("recipe")
def evaluate(data: Data, **options: Any) -> None:
    """Score a recipe on patients that it has not seen."""
    result = histofuse.evaluate(data, **options)
    _terminal().show(result.overview())
    _finish(options["out"] / "report.html", result.metrics["data"]["unreadable"])


@app.command()
@with_options("recipe")
def train(data: Data, **options: Any) -> None:
    """Fit a recipe to every image, and save the model."""
    model = histofuse.train(data, **options)
    _terminal().show(model.overview())
    _finish(options["out"], model.unreadable)


@app.command()
@with_options()
def predict(model: Model, paths: Paths, **options: Any) -> None:
    """Answer for each image, and say when the model is unsure."""
    predictions = histofuse.predict(model, paths, **options)
    _terminal().show_predictions(predictions, options["out"])
    _finish(options["out"], predictions.unreadable)


@app.command()
@with_options("features")
def features(paths: Paths, **options: Any) -> None:
    """Write a table of images' features, or a file for each slide. No labels are needed."""
    found = histofuse.features(paths, **options)
    print(found)
    _finish(options["out"], found.unreadable)


@app.command()
@with_options("recipes")
def compare(data: Data, **options: Any) -> None:
    """Rank recipes on the same folds, and show which gaps are noise."""
    result = histofuse.compare(data, **options)
    _terminal().show(result.overview())
    _finish(options["out"] / "report.html", result.metrics["data"]["unreadable"])


@app.command()
@with_options()
def reproduce(
    paper: Annotated[
        str, Argument(metavar="PAPER", help="densenet-glcm, three-channel, hybrid-ann, multi-cnn or simple-cnn.")
    ],
    data: Data,
    **options: Any,
) -> None:
    """Run a paper's experiments: as published, under its own protocol, and on new patients."""
    result = histofuse.reproduce(paper, data, **options)
    if not options.get("estimate"):
        _terminal().show(result.overview())
        _finish(options["out"] / "report.html", result["data"]["unreadable"])


@app.command()
@with_options()
def audit(data: Data, **options: Any) -> None:
    """Look for duplicates, leaks and shortcuts in a data set, before any training."""
    result = histofuse.audit(data, **options)
    _terminal().show(result.overview())
    _finish(options["out"] / "report.html", result.facts["data"]["unreadable"])


@app.command()
@with_options()
def explain(model: Model, paths: Paths, **options: Any) -> None:
    """Show where in each image the evidence lies."""
    _finish(options["out"] / "index.html", histofuse.explain(model, paths, **options).unreadable)


@app.command()
@with_options()
def slide(
    model: Model,
    slides: Annotated[list[str], Argument(metavar="SLIDE...", help="Slide files, folders of them, or a table.")],
    **options: Any,
) -> None:
    """Map a model's answers over whole slides."""
    mapped = histofuse.slide(model, slides, **options)
    _terminal().show_lines([*mapped.statements, *(f"{own.name}: {own.sentence()}" for own in mapped.maps)])
    _finish(options["out"] / "summary.csv", mapped.unreadable)


@app.command()
def recipes(name: Annotated[str | None, Argument(metavar="[NAME]", help="Print this recipe's TOML.")] = None) -> None:
    """List the built-in recipes, or print one to start your own from."""
    found = histofuse.recipes(name)
    print(found[name].rstrip() if name else "\n".join(f"{name:<30}{words}" for name, words in found.items()))


@app.command()
def download(
    dataset: Annotated[str, Argument(metavar="DATASET", help="breakhis, breakhis-folds, pcam or idc.")], out: Folder
) -> None:
    """Fetch a public data set from its official address."""
    _finish(histofuse.download(dataset, out=out), [])
