"""Where a model found its evidence."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Unpack

from histofuse.cohort.inputs import Inputs, as_inputs, load_inputs, load_labels
from histofuse.cohort.names import counted
from histofuse.errors import UnreadableImageError
from histofuse.explanation.explanation import Case, Explanation, explain_image
from histofuse.explanation.neighbours import Reference
from histofuse.extraction.loop import unreadable_error
from histofuse.extraction.options import Compute
from histofuse.images.reading import read_image
from histofuse.model.answers import UNREADABLE
from histofuse.model.file import as_model
from histofuse.model.model import Model
from histofuse.parallel import parallel_map
from histofuse.progress import watched
from histofuse.reports import overviews
from histofuse.reports.destinations import Destination, ResultSetAsideError, check_folder, distinct_stems
from histofuse.reports.explanation_page import explanation_page
from histofuse.reports.files import write_files
from histofuse.reports.overviews import Overview
from histofuse.reports.pages import render
from histofuse.workflows.declarations import ExplainOptions
from histofuse.workflows.display import Displayed
from histofuse.workflows.options import Options
from histofuse.workflows.signatures import workflow
from histofuse.workflows.types import Images, Location

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Explained(Displayed):
    """The result of `explain`.

    Attributes
    ----------
    explanations : list
        One for each image, with its `answer`, its `heat` (log-odds on a grid over the image), each block's
        `contributions` and its `neighbours`.
    unreadable : list of dict
        The `path` and `reason` of each image that could not be read.

    Examples
    --------
    >>> histofuse.explain("model.hfm", "image.png")
    Explanations of 1 image.
    """

    explanations: list[Explanation]
    unreadable: list[dict[str, str]]

    def __repr__(self) -> str:
        return f"Explanations of {counted(len(self.explanations), 'image')}.{overviews.left_out(self.unreadable)}"

    def overview(self) -> Overview:
        answers = [{"path": own.path, **own.answer, "trained_on": own.trained_on} for own in self.explanations]
        columns = {name: [answer[name] for answer in answers] for name in answers[0]}
        return Overview([overviews.first_rows(columns)], [repr(self)])

    def plot(self) -> "Figure":
        """Plot the first few images, each beside its heat map."""
        from histofuse.reports import plots

        return plots.of_explanations(self.explanations)


@workflow
def explain(model: Location | Model, paths: Images, **options: Unpack[ExplainOptions]) -> Explained:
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
    out, reference, paths, compute = how["out"], how["reference"], as_inputs(paths), how.compute.local
    folder = check_folder(out, ["index.html"], [model, *paths, reference], how["overwrite"]) if out else None
    loaded = as_model(model)
    inputs = load_inputs(paths, how.data, loaded.card)
    labels = load_labels(paths, how.data, ["subtype", "label"] if loaded.card.target == "subtype" else ["label"])
    loaded, pages, unreadable = loaded.for_work(compute, len(inputs.images)), {}, []
    files = [f"{stem}.html" for stem in distinct_stems(inputs.names, taken=["index"])]
    if folder:
        folder.check(files)
    known = Reference.of(loaded, reference, how.data, how.compute) if reference is not None else None

    def explained(case: Case) -> Explanation | dict[str, str]:
        if case.answer["status"] == UNREADABLE:
            return {"path": case.path, "reason": str(case.answer["reason"])}
        try:
            return explain_image(loaded, case, read_image(case.ref), known)
        except UnreadableImageError as error:
            return {"path": case.path, "reason": str(error)}

    with parallel_map(explained, _cases(loaded, inputs, labels, compute), compute.threads, "Explaining") as results:
        for file, result in zip(files, results, strict=True):
            if isinstance(result, Explanation):
                pages[file] = result
            else:
                unreadable.append(result)
    if not pages:
        raise unreadable_error(unreadable, len(unreadable))
    if folder:
        with watched():  # past cancelling, which would leave some of the pages
            _write_pages(folder, pages, unreadable, loaded.statements(), compute.threads)
    return Explained(list(pages.values()), unreadable + (known.dataset.unreadable if known else []))


def _write_pages(
    folder: Destination,
    pages: dict[str, Explanation],
    unreadable: list[dict[str, str]],
    statements: list[str],
    threads: int,
) -> None:
    set_aside = []

    def write(file: str, page: str) -> None:
        try:
            write_files(folder, {file: page})
        except ResultSetAsideError as error:  # no reason to leave the other pages unwritten
            set_aside.append(str(error))

    def page_of(explanation: Explanation) -> str:
        return explanation_page(explanation, read_image(explanation.image), statements)

    with parallel_map(page_of, list(pages.values()), threads) as texts:
        for file, text in zip(pages, texts, strict=True):
            write(file, text)
    write("index.html", render("explanations", pages=pages, unreadable=unreadable, statements=statements))
    if set_aside:
        raise ResultSetAsideError("\n".join(set_aside))


def _cases(model: Model, inputs: Inputs, labels: list[str] | None, compute: Compute) -> list[Case]:
    """Answer the images as one run, as `predict` does: an image's status depends on its company."""
    columns = model.answer_all(inputs.images, compute, inputs.patients).columns(model.card.classes)
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    answers, blank = [dict(zip(columns, row, strict=True)) for row in rows], [""] * len(inputs.images)
    return list(map(Case, inputs.names, inputs.images, answers, inputs.patients or blank, labels or blank))
