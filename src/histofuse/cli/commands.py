"""Each command calls the workflow of its name, and prints what came of it."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

import histofuse
from histofuse.cli.options import COMPUTE, DATA, INPUTS, OUTPUT, PROTOCOL, SETTINGS, SPLIT, only, taking

app = Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

Data = Annotated[str, Argument(metavar="DATA", help="A BreaKHis, PCam or IDC folder, folders by class, or a table.")]
Model = Annotated[str, Argument(metavar="MODEL", help="A .hfm file from `train`.")]
Paths = Annotated[list[str], Argument(metavar="PATH...", help="Images, folders, or one table with a path column.")]
Recipe = Annotated[str, Option(help="A built-in name, or a TOML file.")]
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
@taking(OUTPUT, COMPUTE)
def demo(out: Folder = Path("demo"), recipe: Recipe = "default", **options: Any) -> None:
    """Run the real pipeline on a small synthetic cohort."""
    _terminal().show_evaluation(histofuse.demo(out, recipe, **options).metrics)
    _finish(out / "report.html", [])


@app.command()
@taking(OUTPUT, SETTINGS, DATA, SPLIT, PROTOCOL, COMPUTE)
def evaluate(
    data: Data,
    out: Folder,
    recipe: Recipe = "default",
    stress: Annotated[
        bool,
        Option(
            "--stress",
            help="Also score digitally recoloured, blurred and recompressed copies of the same images.",
        ),
    ] = False,
    **options: Any,
) -> None:
    """Score a recipe on patients that it has not seen."""
    metrics = histofuse.evaluate(data, recipe, out=out, stress=stress, **options).metrics
    _terminal().show_evaluation(metrics)
    _finish(out / "report.html", metrics["data"]["unreadable"])


@app.command()
@taking(OUTPUT, SETTINGS, DATA, only(SPLIT, "split", "seed"), COMPUTE)
def train(
    data: Data,
    out: Annotated[Path, Option(help="The model file to write: NAME.hfm.")],
    recipe: Recipe = "default",
    sensitivity: Annotated[float | None, Option(help="Set the threshold for this sensitivity, such as 0.95.")] = None,
    **options: Any,
) -> None:
    """Fit a recipe to every image, and save the model."""
    model = histofuse.train(data, recipe, out=out, sensitivity=sensitivity, **options)
    _terminal().show_lines([*model.notes, *model.statements()])
    _finish(out, model.unreadable)


@app.command()
@taking(OUTPUT, INPUTS, only(DATA, "bag"), COMPUTE)
def predict(
    model: Model, paths: Paths, out: Annotated[Path, Option(help="The CSV file to write.")], **options: Any
) -> None:
    """Answer for each image, and say when the model is unsure."""
    predictions = histofuse.predict(model, paths, out=out, **options)
    _terminal().show_predictions(predictions, out)
    _finish(out, predictions.unreadable)


@app.command()
@taking(OUTPUT, INPUTS, COMPUTE)
def features(
    paths: Paths,
    feature: Annotated[list[str], Option(help="A descriptor or encoder, as in glcm4 or densenet201+layers=block14.")],
    out: Annotated[Path, Option(help="The .csv or .parquet file to write.")],
    channels: Annotated[str, Option(help="For descriptors: rgb, grey, red, green or blue.")] = "rgb",
    convention: Annotated[str, Option(help="For descriptors: standard or paper.")] = "standard",
    prepare: Annotated[list[str] | None, Option(help="A step to apply first, such as macenko.")] = None,
    **options: Any,
) -> None:
    """Write a table of features. No labels are needed."""
    found = histofuse.features(
        paths, feature, out=out, channels=channels, convention=convention, prepare=prepare or (), **options
    )
    print(f"{len(found.names):,} features of {len(found.paths):,} images.")
    _finish(out, found.unreadable)


@app.command()
@taking(OUTPUT, SETTINGS, DATA, SPLIT, PROTOCOL, COMPUTE)
def compare(
    data: Data,
    recipe: Annotated[list[str], Option(help="Two or more. Its own settings follow the name: default+learner.C=4.")],
    out: Folder,
    **options: Any,
) -> None:
    """Rank recipes on the same folds, and show which gaps are noise."""
    metrics = histofuse.compare(data, recipe, out=out, **options).metrics
    _terminal().show_comparison(metrics)
    _finish(out / "report.html", metrics["data"]["unreadable"])


@app.command()
@taking(
    OUTPUT,
    only(DATA, "columns", "patient_pattern", "positive"),
    only(SPLIT, "split", "folds", "repeats", "seed"),
    COMPUTE,
)
def reproduce(
    paper: Annotated[
        str, Argument(metavar="PAPER", help="densenet-glcm, three-channel, hybrid-ann, multi-cnn or simple-cnn.")
    ],
    data: Data,
    out: Folder,
    table: Annotated[list[str] | None, Option(help="Run only this table. Can be repeated.")] = None,
    row: Annotated[list[str] | None, Option(help="Run only the rows of this name. Can be repeated.")] = None,
    estimate: Annotated[bool, Option("--estimate", help="State the expected time, and stop.")] = False,
    **options: Any,
) -> None:
    """Run a paper's experiments: as published, under its own protocol, and on new patients."""
    result = histofuse.reproduce(paper, data, out=out, tables=table or (), rows=row or (), estimate=estimate, **options)
    if not estimate:
        _terminal().show_reproduction(result)
        _finish(out / "report.html", result["data"]["unreadable"])


@app.command()
@taking(OUTPUT, DATA, only(SPLIT, "split_files", "seed"), COMPUTE)
def audit(data: Data, out: Folder, **options: Any) -> None:
    """Look for duplicates, leaks and shortcuts in a data set, before any training."""
    found = histofuse.audit(data, out=out, **options).facts
    _terminal().show_lines([*found["warnings"], *(finding["text"] for finding in found["findings"])])
    _finish(out / "report.html", found["data"]["unreadable"])


@app.command()
@taking(OUTPUT, only(DATA, "columns", "mpp", "tile"), COMPUTE)
def explain(
    model: Model,
    paths: Paths,
    out: Folder,
    reference: Annotated[str | None, Option(help="Labelled data in which to find the most similar images.")] = None,
    **options: Any,
) -> None:
    """Show where in each image the evidence lies."""
    explained = histofuse.explain(model, paths, out=out, reference=reference, **options)
    _finish(out / "index.html", explained.unreadable)


@app.command()
@taking(OUTPUT, COMPUTE)
def slide(
    model: Model,
    slides: Annotated[list[str], Argument(metavar="SLIDE...", help="Slide files, or folders of them.")],
    out: Folder,
    mpp: Annotated[float | None, Option(help="The slides' microns a pixel, in place of what they state.")] = None,
    model_mpp: Annotated[float | None, Option(help="The microns a pixel that the model was trained on.")] = None,
    **options: Any,
) -> None:
    """Map a model's answers over whole slides."""
    mapped = histofuse.slide(model, slides, out=out, mpp=mpp, model_mpp=model_mpp, **options)
    _terminal().show_lines([*mapped.statements, *(f"{own.name}: {own.sentence()}" for own in mapped.maps)])
    _finish(out / "summary.csv", mapped.unreadable)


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
