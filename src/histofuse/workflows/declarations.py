"""Every command's options, each declared once: its name, type, default and help. Cheap to import.

The Python signature, its docstring, the check of what is passed, the command-line flag and the command that a report
shows all come from here. To add an option, add a line to the command's class. Its workflow reads it as `how["name"]`,
or finds it in `how.data`, `how.split` or `how.compute` if that record has a field of the name.

A flag takes the first type of a union. It can be repeated if the union has an Iterable or a Mapping.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, TypedDict, get_args, get_origin, get_type_hints

from histofuse.cohort.options import DataOptions, SplitOptions
from histofuse.extraction.options import Compute
from histofuse.progress import Progress
from histofuse.workflows.types import Array, Classifier, Location, Table

DEFAULT_RECIPE = "default"


@dataclass(frozen=True)
class Option:
    """What is said of an option beside its name and type."""

    help: str
    default: Any = None
    flag: str | None = None  # where it is not the name
    python: str = ""  # more help, which is not for the command line
    python_only: bool = False
    required: bool = False  # on the command line


class Declared(NamedTuple):
    """An option, whole."""

    name: str
    annotation: Any
    option: Option

    @property
    def flag(self) -> str:
        return "--" + (self.option.flag or self.name).replace("_", "-")

    @property
    def types(self) -> list[Any]:
        """The classes that a value may be of, None apart."""
        members = get_args(self.annotation) if isinstance(self.annotation, UnionType) else [self.annotation]
        return [get_origin(member) or member for member in members if member is not NoneType]


def declared(options: Any) -> dict[str, Declared]:
    """The options of one of the classes below, with its own before the shared ones."""
    hints = get_type_hints(options, include_extras=True)
    shared = get_type_hints(_Shared)
    names = sorted(hints, key=lambda name: (name != "out", name in shared, name in get_type_hints(Watching)))
    return {name: Declared(name, *get_args(hints[name])) for name in names}


class ByPosition(TypedDict):
    """Arguments that Python takes by position, and the command line by a flag."""

    recipe: Annotated[
        str, Option("A built-in name, or a TOML file.", DEFAULT_RECIPE, python="Or the result of `load_recipe`.")
    ]
    recipes: Annotated[
        Iterable[str],
        Option("Two or more. Its own settings follow the name: default+learner.C=4.", flag="recipe", required=True),
    ]
    features: Annotated[
        Iterable[str],
        Option("A descriptor or encoder, as in glcm4 or densenet201+layers=block14.", flag="feature", required=True),
    ]


class _Overwrite(TypedDict, total=False):
    overwrite: Annotated[
        bool, Option("Also replace a model, and files that were edited or that histofuse did not write.", False)
    ]


def _out(words: str) -> Option:
    return Option(words, python="Without it, nothing is written.", required=True)


class _Folder(_Overwrite, total=False):
    out: Annotated[Path | str | None, _out("The folder to write to.")]


class _Settings(TypedDict, total=False):
    settings: Annotated[
        Mapping[str, Any] | None,
        Option("Change a setting of the recipe, such as learner.C=4.", flag="set", python="Give {'learner.C': 4}."),
    ]


class _Columns(TypedDict, total=False):
    columns: Annotated[
        Mapping[str, str] | None,
        Option(
            'Name a table\'s column, as in patient="Case ID".', flag="column", python="Give {'patient': 'Case ID'}."
        ),
    ]


class _Inputs(_Columns, total=False):
    patient_pattern: Annotated[str | None, Option("A regular expression that finds the patient in a file name.")]


class _Positive(TypedDict, total=False):
    positive: Annotated[str | int | None, Option("The positive class, where it is not plain.")]


class _Tiles(TypedDict, total=False):
    mpp: Annotated[float | None, Option("Microns a pixel: of the images, or of the tiles to cut from slides.")]
    tile: Annotated[int | None, Option("The side of the tiles to cut from slides, in pixels. 256 if left out.")]


class _Bag(TypedDict, total=False):
    bag: Annotated[
        str | None,
        Option("The column whose rows share one label and one answer; or none, for tiles that take their slide's."),
    ]


class Data(_Inputs, _Positive, _Tiles, _Bag, total=False):
    target: Annotated[str, Option("What to learn: diagnosis or subtype.", DataOptions.target)]
    magnification: Annotated[str | float | None, Option("Keep only this magnification, such as 100.")]
    group: Annotated[
        str | None,
        Option("Keep whole values of this column, such as site, out of training, as well as whole patients."),
    ]


class _Seed(TypedDict, total=False):
    seed: Annotated[int, Option("Starts every random draw.", SplitOptions.seed)]


class _SplitFiles(TypedDict, total=False):
    split_files: Annotated[
        Location | Iterable[Location] | None,
        Option("A file, or folder of files, that gives the split.", flag="split_file"),
    ]


class _Folds(_Seed, total=False):
    folds: Annotated[int, Option("How many folds to divide the patients into.", SplitOptions.folds)]


class _Draws(_Folds, total=False):
    split: Annotated[str, Option("patient, holdout, official, or image to ignore patients.", SplitOptions.split)]
    repeats: Annotated[int, Option("How many times to draw the folds.", SplitOptions.repeats)]


class Split(_Draws, _SplitFiles, total=False):
    by_magnification: Annotated[bool, Option("Fit a model for each magnification.", False)]
    test: Annotated[Table | None, Option("Score on this second cohort instead of folds.")]


class Watching(TypedDict, total=False):
    progress: Annotated[
        Callable[[Progress], object] | None,
        Option("Is called with a `Progress` as the work goes on, in place of the progress bar.", python_only=True),
    ]
    cancel: Annotated[
        Event | None,
        Option("Set it, from any thread or from `progress`, and the call raises `CancelledError`.", python_only=True),
    ]


class Computing(Watching, total=False):
    device: Annotated[str, Option("auto, cpu, cuda, cuda:N or mps.", Compute.device)]
    workers: Annotated[int | None, Option("Threads. One a core if left out.")]
    precision: Annotated[str, Option("full, or fast for 16-bit networks where that is quicker.", Compute.precision)]
    scheduler: Annotated[str | None, Option("The address of a Dask scheduler to extract features on.")]
    skip_unreadable: Annotated[bool, Option("Go on without images that cannot be read, and list them.", False)]


class _Shared(_Overwrite, Data, Split, Computing):
    pass


class _Stress(TypedDict, total=False):
    stress: Annotated[
        bool, Option("Also score digitally recoloured, blurred and recompressed copies of the same images.", False)
    ]


class DemoOptions(_Overwrite, _Settings, _Stress, _Draws, Computing, total=False):
    pass


class CompareOptions(_Folder, _Settings, Data, Split, Computing, total=False):
    pass


class EvaluateOptions(CompareOptions, _Stress, total=False):
    features: Annotated[
        Array | Iterable[Any] | None,
        Option(
            "Your own features in place of the recipe's: a matrix or DataFrame with a row for each row of the table, "
            "which then needs no `path`.",
            python_only=True,
        ),
    ]
    learner: Annotated[
        Classifier | None,
        Option(
            "A scikit-learn classifier or pipeline in place of the recipe's learner. Only clones of it are fitted, "
            "and `features` reach it unscaled.",
            python_only=True,
        ),
    ]


class TrainOptions(_Overwrite, _Settings, Data, _Seed, Computing, total=False):
    out: Annotated[Path | str | None, _out("The model file to write: NAME.hfm.")]
    sensitivity: Annotated[
        float | None, Option("Set the threshold for this sensitivity, such as 0.95, by a bound over held-out patients.")
    ]
    split: Annotated[str, Option("For the inner folds: patient, or image to ignore patients.", SplitOptions.split)]


class PredictOptions(_Overwrite, _Inputs, _Bag, Computing, total=False):
    out: Annotated[Path | str | None, _out("The CSV file to write.")]


class _Overlap(TypedDict, total=False):
    overlap: Annotated[float, Option("The share of a tile's side that its neighbour covers too, such as 0.5.", 0)]


class ImageFeaturesOptions(_Overwrite, _Inputs, Computing, total=False):
    out: Annotated[Path | str | None, _out("The .csv or .parquet file to write or, for slides, the folder.")]
    channels: Annotated[str, Option("For descriptors: rgb, grey, red, green or blue.", "rgb")]
    convention: Annotated[str, Option("For descriptors: standard or paper.", "standard")]
    prepare: Annotated[Iterable[str], Option("A step to apply first, such as macenko.", ())]


class FeaturesOptions(ImageFeaturesOptions, _Overlap, total=False):
    mpp: Annotated[float | None, Option("For slides: the microns a pixel of the tiles to cut.")]
    tile: Annotated[int | None, Option("For slides: the side of the tiles, in pixels. 256 if left out.")]


class AuditOptions(_Folder, Data, _SplitFiles, _Seed, Computing, total=False):
    pass


class ExplainOptions(_Folder, _Columns, _Tiles, Computing, total=False):
    reference: Annotated[Table | None, Option("Labelled data in which to find the most similar images.")]


class SlideOptions(_Folder, _Inputs, _Overlap, Computing, total=False):
    mpp: Annotated[float | None, Option("The slides' microns a pixel, in place of what they state.")]
    model_mpp: Annotated[float | None, Option("The microns a pixel that the model was trained on.")]


class ReproduceOptions(_Folder, _Inputs, _Positive, _Tiles, _Folds, Computing, total=False):
    tables: Annotated[Iterable[str | int] | int, Option("Run only this table.", (), flag="table")]
    rows: Annotated[Iterable[str], Option("Run only the rows of this name.", (), flag="row")]
    estimate: Annotated[bool, Option("State the expected time, and stop.", False)]
    split: Annotated[str, Option("How whole patients are held out: patient, or holdout.", SplitOptions.split)]
    repeats: Annotated[int | None, Option("How many times to draw each split, in place of the paper's number.")]


OPTIONS: dict[str, Any] = {
    "audit": AuditOptions,
    "compare": CompareOptions,
    "demo": DemoOptions,
    "evaluate": EvaluateOptions,
    "explain": ExplainOptions,
    "features": FeaturesOptions,
    "predict": PredictOptions,
    "reproduce": ReproduceOptions,
    "slide": SlideOptions,
    "train": TrainOptions,
}
