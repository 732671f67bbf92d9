"""The real pipeline on synthetic images."""

from typing import Any

from histofuse.evaluation.evaluation import Evaluation
from histofuse.images.synthetic import write_synthetic_cohort
from histofuse.reports.destinations import check_folder
from histofuse.workflows.evaluate import FILES, evaluate
from histofuse.workflows.options import Location


def demo(out: Location = "demo", recipe: str = "three-channel", **options: Any) -> Evaluation:
    """Make a synthetic cohort in `out`/synthetic, and evaluate `recipe` on it. The usual one needs no download."""
    folder = check_folder(out, FILES)
    return evaluate(write_synthetic_cohort(folder / "synthetic"), recipe, out=folder, **options)
