"""Where a model found its evidence."""

from collections.abc import Sequence
from typing import NamedTuple, Unpack

from histofuse.cohort.inputs import Inputs, load_inputs, load_labels
from histofuse.errors import UnreadableImageError
from histofuse.explanation.explanation import Case, Explanation, explain_image
from histofuse.explanation.neighbours import Reference
from histofuse.extraction.loop import unreadable_error
from histofuse.extraction.options import Compute
from histofuse.images.reading import read_image
from histofuse.model.file import as_model
from histofuse.model.model import Model
from histofuse.parallel import parallel_map
from histofuse.reports.destinations import ResultSetAsideError, check_folder, distinct_stems
from histofuse.reports.explanation_page import explanation_page
from histofuse.reports.files import write_files
from histofuse.reports.pages import render
from histofuse.workflows.declarations import ExplainOptions, Location
from histofuse.workflows.options import Options, as_list
from histofuse.workflows.signatures import workflow


class Explained(NamedTuple):
    explanations: list[Explanation]
    unreadable: list[dict[str, str]]


@workflow
def explain(
    model: Location | Model, paths: Location | Sequence[Location], **options: Unpack[ExplainOptions]
) -> Explained:
    """Show where in each image a model found its evidence.

    With `out`, write a page for each image and an index.html.

    Parameters
    ----------
    model : path or Model
        A .hfm file, or the result of `train` or `load_model`.
    paths : path, DataFrame, array, or a list of paths or arrays
        Images, folders, or one table with a `path` column. An array is uint8, of shape (rows, columns, 3).

    Returns
    -------
    Explained
        `.explanations` has one for each image, with its `.heat`. `.unreadable` lists the others.

    Examples
    --------
    >>> len(histofuse.explain("model.hfm", "image.png").explanations)
    1
    """
    how = Options("explain", options)
    out, reference, paths, compute = how["out"], how["reference"], as_list(paths), how.compute.local
    folder = check_folder(out, ["index.html"], [model, *paths, reference], how["overwrite"]) if out else None
    loaded, inputs = as_model(model), load_inputs(paths, how.data)
    labels = load_labels(paths, how.data, ["subtype", "label"] if loaded.card.target == "subtype" else ["label"])
    loaded, pages, unreadable, set_aside = loaded.for_work(compute, len(inputs.images)), {}, [], []
    files = [f"{stem}.html" for stem in distinct_stems(inputs.names, taken=["index"])]
    if folder:
        folder.check(files)
    known = Reference.of(loaded, reference, how.data, how.compute) if reference else None

    def write(file: str, page: str) -> None:
        assert folder
        try:
            write_files(folder, {file: page})
        except ResultSetAsideError as error:  # no reason to leave the other images unexplained
            set_aside.append(str(error))

    def explained(job: tuple[Case, str]) -> Explanation | dict[str, str]:
        case, file = job
        try:
            image = read_image(case.ref)
        except UnreadableImageError as error:
            return {"path": case.path, "reason": str(error)}
        explanation = explain_image(loaded, case, image, known)
        if folder:
            write(file, explanation_page(explanation, image, loaded.statements()))
        return explanation

    jobs = list(zip(_cases(loaded, inputs, labels, compute), files, strict=True))
    with parallel_map(explained, jobs, compute.threads, "Explaining") as results:
        for file, result in zip(files, results, strict=True):
            if isinstance(result, Explanation):
                pages[file] = result
            else:
                unreadable.append(result)
    if not pages:
        raise unreadable_error(unreadable, len(unreadable))
    if folder:
        write("index.html", render("explanations", pages=pages, unreadable=unreadable, statements=loaded.statements()))
    if set_aside:
        raise ResultSetAsideError("\n".join(set_aside))
    return Explained(list(pages.values()), unreadable + (known.dataset.unreadable if known else []))


def _cases(model: Model, inputs: Inputs, labels: list[str] | None, compute: Compute) -> list[Case]:
    """Answer the images as one run, as `predict` does: an image's status depends on its company."""
    columns = model.answer_all(inputs.images, compute, inputs.patients).columns(model.card.classes)
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    answers, blank = [dict(zip(columns, row, strict=True)) for row in rows], [""] * len(inputs.images)
    return list(map(Case, inputs.names, inputs.images, answers, inputs.patients or blank, labels or blank))
