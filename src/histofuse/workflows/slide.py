"""A model's answers over whole slides."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from histofuse.cohort.options import DataOptions
from histofuse.cohort.tables import is_frame
from histofuse.images.tiling import check_overlap
from histofuse.model.file import as_model
from histofuse.model.model import Model
from histofuse.reports.destinations import Destination, ResultSetAsideError, check_folder, distinct_stems
from histofuse.reports.files import Columns, json_text, write_files
from histofuse.reports.slide_files import geojson, regions_geojson, slide_page
from histofuse.reports.slide_summary import SUMMARY, TILES, SlideSummary
from histofuse.slidemap.listing import list_slides
from histofuse.slidemap.mapping import SlideMap, map_slide, require_pixels
from histofuse.slidemap.patients import across_slides
from histofuse.slidemap.scale import model_scale
from histofuse.workflows.declarations import Location, SlideOptions
from histofuse.workflows.options import Options, as_list
from histofuse.workflows.results import Mapped
from histofuse.workflows.signatures import workflow
from histofuse.workflows.types import Table

_PATIENTS = "patients.csv"
_ENDINGS = (TILES, ".geojson", ".regions.csv", ".regions.geojson", ".html", ".run.json")


@workflow
def slide(model: Location | Model, slides: Table | Sequence[Location], **options: Unpack[SlideOptions]) -> Mapped:
    """Map a model's answers over whole slides, and measure the regions. A model of bags also diagnoses each slide.

    With `out`, each slide's files and its row of summary.csv are written as it is finished.

    Parameters
    ----------
    model : path or Model
        A .hfm file, or the result of `train` or `load_model`.
    slides : path, DataFrame, or a list of paths
        Slide files, folders of them, or one table with the column `path`, and perhaps `patient` and `mpp`.

    Returns
    -------
    Mapped
        `.maps` has one for each slide, with its `.summary()` and `.regions`. With patients, `.patient_table` has a
        row for each.

    Examples
    --------
    >>> [own.name for own in histofuse.slide("model.hfm", "case.tif").maps]
    ['case']
    """
    how, slides = Options("slide", options), [slides] if is_frame(slides) else as_list(slides)
    out, compute = how["out"], how.compute
    check_overlap(how["overlap"])
    folder = check_folder(out, [], [model, *slides], how["overwrite"]) if out else None
    loaded = as_model(model).for_work(compute)
    require_pixels(loaded)
    tile_mpp = model_scale(loaded.card, how["model_mpp"])
    # Here --mpp is the slides' own, and not that of the tiles.
    data = DataOptions(columns=how["columns"] or {}, patient_pattern=how["patient_pattern"])
    listed = list_slides(slides, data, how["mpp"], compute.skip_unreadable)
    paths, unreadable = [own.path for own in listed.slides], listed.unreadable
    names = _checked_names(folder, paths) if folder else distinct_stems(map(str, paths))
    if folder and listed.slides[0].patient:
        folder.check([_PATIENTS])
    set_aside: list[str] = []

    def kept(mapped: SlideMap) -> SlideMap:
        try:
            return _written(mapped, loaded, folder) if folder else mapped
        except ResultSetAsideError as error:  # no reason to leave the other slides unmapped
            set_aside.append(str(error))
            return mapped

    maps = []
    for own, name in zip(listed.slides, names, strict=True):
        mapped = map_slide(loaded, own.path, name, own.mpp, tile_mpp, how["overlap"], compute)
        maps.append(kept(replace(mapped, patient=own.patient)))
        if damaged := int((~mapped.answers.readable).sum()):
            unreadable.append({"path": str(own.path), "reason": f"damaged tiles: {damaged:,} of {len(mapped.boxes):,}"})
    finished, patients = across_slides(loaded, maps, [own.patient for own in listed.skipped])
    maps = [new if new is old else kept(new) for old, new in zip(maps, finished, strict=True)]
    if folder and patients:
        write_files(folder, {_PATIENTS: patients})
    if set_aside:
        raise ResultSetAsideError("\n".join(set_aside))
    return Mapped(maps, unreadable, loaded.statements(), patients)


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
        mapped.region_columns(),
        regions_geojson(mapped),
        slide_page(mapped, model.statements()),
        json_text(model.record()),
    ]
    row = mapped.summary() | {"model": model.digest}
    with folder.locked():
        summary = SlideSummary(folder)
        mapped = replace(mapped, name=summary.names_for([mapped.path])[0])
        files = dict(zip((mapped.name + ending for ending in _ENDINGS), own, strict=True))
        # The row goes first, so that a killed run finds its name again.
        write_files(folder, {SUMMARY: summary.with_slide(row | {"slide": mapped.name}), **files})
    return mapped
