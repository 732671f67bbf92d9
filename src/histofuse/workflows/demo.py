"""The real pipeline on synthetic images."""

from tempfile import TemporaryDirectory
from typing import Any

from histofuse.errors import OutputError
from histofuse.evaluation.evaluation import Evaluation
from histofuse.images.synthetic import SYNTHETIC_MARKER, write_synthetic_cohort
from histofuse.reports.destinations import check_folder
from histofuse.reports.files import write_files
from histofuse.workflows.evaluate import FILES, evaluate
from histofuse.workflows.options import Location, checked


def demo(out: Location = "demo", recipe: str = "default", **options: Any) -> Evaluation:
    """Make a synthetic cohort in `out`/synthetic, and evaluate `recipe` on it."""
    folder = check_folder(out, FILES, overwrite=bool(checked("overwrite", options.get("overwrite"))))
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
