"""A model's answers over whole slides."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from histofuse.model.file import as_model
from histofuse.model.model import Model
from histofuse.reports.destinations import Destination, ResultSetAsideError, check_folder, distinct_stems
from histofuse.reports.files import Columns, json_text, write_files
from histofuse.reports.slide_files import geojson, slide_page
from histofuse.reports.slide_summary import SUMMARY, TILES, SlideSummary
from histofuse.slidemap.mapping import SlideMap, map_slide
from histofuse.slidemap.scale import find_slides, model_scale
from histofuse.workflows.declarations import Location, SlideOptions
from histofuse.workflows.options import Options, as_list
from histofuse.workflows.results import Mapped
from histofuse.workflows.signatures import workflow

_ENDINGS = (TILES, ".geojson", ".html", ".run.json")


@workflow
def slide(model: Location | Model, slides: Location | Sequence[Location], **options: Unpack[SlideOptions]) -> Mapped:
    """Map a model's answers over whole slides.

    With `out`, each slide's files and its row of summary.csv are written as it is finished.

    Parameters
    ----------
    model : path or Model
        A .hfm file, or the result of `train` or `load_model`.
    slides : path, or a list of paths
        Slide files, or folders of them.

    Returns
    -------
    Mapped
        `.maps` has one for each slide, with its `.summary()`.

    Examples
    --------
    >>> [own.name for own in histofuse.slide("model.hfm", "case.tif").maps]
    ['case']
    """
    how, slides = Options("slide", options), as_list(slides)
    out, mpp, model_mpp = how["out"], how["mpp"], how["model_mpp"]
    folder = check_folder(out, [], [model, *slides], how["overwrite"]) if out else None
    loaded = as_model(model).for_work(how.compute)
    tile_mpp = model_scale(loaded.card, model_mpp)
    paths, unreadable = find_slides(slides, mpp, how.compute.skip_unreadable)
    names = _checked_names(folder, paths) if folder else distinct_stems(map(str, paths))
    maps, set_aside = [], []
    for path, name in zip(paths, names, strict=True):
        mapped = map_slide(loaded, path, name, mpp, tile_mpp, how.compute)
        try:
            maps.append(_written(mapped, loaded, folder) if folder else mapped)
        except ResultSetAsideError as error:  # no reason to leave the other slides unmapped
            set_aside.append(str(error))
        if damaged := mapped.summary()["unreadable_tiles"]:
            unreadable.append({"path": str(path), "reason": f"damaged tiles: {damaged:,} of {len(mapped.boxes):,}"})
    if set_aside:
        raise ResultSetAsideError("\n".join(set_aside))
    return Mapped(maps, unreadable, loaded.statements())


def _checked_names(folder: Destination, slides: Sequence[Path]) -> list[str]:
    """Name the slides' files, and check that they and the summary can be written."""
    summary = SlideSummary(folder)
    names = summary.names_for(slides)
    folder.check([SUMMARY, *(name + ending for name in names for ending in _ENDINGS)])
    return names


def _written(mapped: SlideMap, model: Model, folder: Destination) -> SlideMap:
    """Write a slide's files under the name that is free by now: another run may have taken the one that was."""
    own: list[str | bytes | Columns] = [
        mapped.columns(),
        geojson(mapped),
        slide_page(mapped, model.statements()),
        json_text(model.record()),
    ]
    with folder.locked():
        summary = SlideSummary(folder)
        mapped = replace(mapped, name=summary.names_for([mapped.path])[0])
        files = dict(zip((mapped.name + ending for ending in _ENDINGS), own, strict=True))
        # The row goes first, so that a killed run finds its name again.
        write_files(folder, {SUMMARY: summary.with_slide(mapped.summary() | {"model": model.digest}), **files})
    return mapped
