"""The real pipeline on synthetic images."""

from tempfile import TemporaryDirectory
from typing import Unpack

from histofuse.errors import OutputError
from histofuse.images.synthetic import SYNTHETIC_MARKER, write_synthetic_cohort
from histofuse.recipe import Recipe
from histofuse.reports.destinations import check_folder
from histofuse.reports.files import write_files
from histofuse.workflows.declarations import DEFAULT_RECIPE, DemoOptions
from histofuse.workflows.evaluate import FILES, Evaluation, evaluate
from histofuse.workflows.options import Options
from histofuse.workflows.signatures import workflow
from histofuse.workflows.types import Location


@workflow
def demo(
    out: Location = "demo", recipe: Location | Recipe = DEFAULT_RECIPE, **options: Unpack[DemoOptions]
) -> Evaluation:
    """Draw a small synthetic cohort, and evaluate a recipe on it.

    Parameters
    ----------
    out : path
        The folder for the report. The images go in its folder `synthetic`.

    Returns
    -------
    Evaluation
        As from `evaluate`.

    Examples
    --------
    >>> len(histofuse.demo("demo", "colour-only", folds=2).predictions)
    96
    """
    folder = check_folder(out, FILES, overwrite=Options("demo", options)["overwrite"])
    cohort, marker = folder / "synthetic", f"synthetic/{SYNTHETIC_MARKER}"
    if any(cohort.glob("[!.]*")) and not (folder / marker).exists():  # the marker would call them synthetic
        raise OutputError(f"{cohort} holds files that histofuse did not draw. Give another --out.")
    with TemporaryDirectory() as scratch:
        drawn = write_synthetic_cohort(scratch)
        files = {f"synthetic/{file.relative_to(drawn).as_posix()}": file.read_bytes() for file in drawn.rglob("*.*")}
    check_folder(folder, files)
    write_files(folder, {marker: files.pop(marker)})  # first, so that a killed run's images are known
    write_files(folder, files)
    return evaluate(cohort, recipe, out=folder.path, **options)
