"""Where a model found its evidence."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, NamedTuple

from histofuse.cohort.inputs import load_inputs
from histofuse.errors import UnreadableImageError
from histofuse.explanation.explanation import Explanation, explain_image
from histofuse.explanation.neighbours import Reference
from histofuse.extraction.loop import one_thread_each, unreadable_error
from histofuse.images.reading import read_image
from histofuse.images.ref import ImageRef
from histofuse.model.file import as_model
from histofuse.model.model import Model
from histofuse.progress import progress
from histofuse.reports.destinations import check_folder, distinct_stems
from histofuse.reports.explanation_page import explanation_page
from histofuse.reports.files import write_files
from histofuse.reports.pages import render
from histofuse.workflows.options import COMPUTE, Location, as_list, checked, sorted_options


class Explained(NamedTuple):
    explanations: list[Explanation]
    unreadable: list[dict[str, str]]


def explain(
    model: Location | Model,
    paths: Location | Sequence[Location],
    *,
    out: Location | None = None,
    reference: Location | None = None,
    **options: Any,
) -> Explained:
    """With `out`, write a page for each image and an index.html. `reference` is labelled data to compare with."""
    how = sorted_options(options, ("columns", "mpp", "tile", *COMPUTE))
    reference = checked("reference", reference)
    folder = out and check_folder(out, ["index.html"])
    loaded, inputs = as_model(model), load_inputs(as_list(paths), how.data)
    loaded, pages, unreadable = loaded.for_work(how.compute.local, len(inputs.images)), {}, []
    files = [f"{stem}.html" for stem in distinct_stems(inputs.names, taken=["index"])]
    if folder:
        check_folder(folder, files)
    known = Reference.of(loaded, reference, how.data, how.compute) if reference else None

    def explained(ref: ImageRef, name: str, file: str) -> Explanation | dict[str, str]:
        try:
            image = read_image(ref)
        except UnreadableImageError as error:
            return {"path": name, "reason": str(error)}
        explanation = explain_image(loaded, name, ref, image, known)
        if folder:
            write_files(folder, {file: explanation_page(explanation, image, loaded.statements())})
        return explanation

    pool = ThreadPoolExecutor(how.compute.local.threads)
    with one_thread_each(), progress("Explaining", len(files)) as advance, ExitStack() as stack:
        stack.callback(pool.shutdown, cancel_futures=True)
        for file, result in zip(files, pool.map(explained, inputs.images, inputs.names, files), strict=True):
            if isinstance(result, Explanation):
                pages[file] = result
            else:
                unreadable.append(result)
            advance(1)
    if not pages:
        raise unreadable_error(unreadable, len(unreadable))
    if folder:
        index = render("explanations", pages=pages, unreadable=unreadable, statements=loaded.statements())
        write_files(folder, {"index.html": index})
    return Explained(list(pages.values()), unreadable + (known.dataset.unreadable if known else []))
