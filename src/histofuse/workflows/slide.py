"""A model's answers over whole slides."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from histofuse.model.file import as_model
from histofuse.model.model import Model
from histofuse.reports.destinations import check_folder, distinct_stems
from histofuse.reports.files import Columns, json_text, write_files
from histofuse.reports.slide_files import geojson, slide_page
from histofuse.reports.slide_summary import SUMMARY, TILES, output_names, summary_with
from histofuse.slidemap.mapping import SlideMap, map_slide
from histofuse.slidemap.scale import find_slides, model_scale
from histofuse.storage import taking_turns
from histofuse.workflows.options import COMPUTE, Location, as_list, checked, sorted_options

_ENDINGS = (TILES, ".geojson", ".html", ".run.json")


class Mapped(NamedTuple):
    maps: list[SlideMap]
    unreadable: list[dict[str, str]]  # slides, and slides with damaged tiles
    statements: list[str]  # what the model says of itself


def slide(
    model: Location | Model,
    slides: Location | Sequence[Location],
    *,
    out: Location | None = None,
    mpp: float | None = None,
    model_mpp: float | None = None,
    **options: Any,
) -> Mapped:
    """With `out`, each slide's files and its row of summary.csv are written as it is finished."""
    compute = sorted_options(options, COMPUTE).compute
    mpp, model_mpp = checked("mpp", mpp), checked("model_mpp", model_mpp)
    folder = out and check_folder(out, [SUMMARY])
    loaded = as_model(model).for_work(compute)
    tile_mpp = model_scale(loaded.card, model_mpp)
    paths, unreadable = find_slides(as_list(slides), mpp, compute.skip_unreadable)
    names = output_names(folder, paths) if folder else distinct_stems(map(str, paths))
    if folder:
        check_folder(folder, [name + ending for name in names for ending in _ENDINGS])
    maps = []
    for path, name in zip(paths, names, strict=True):
        mapped = map_slide(loaded, path, name, mpp, tile_mpp, compute)
        maps.append(_written(mapped, loaded, folder) if folder else mapped)
        if damaged := mapped.summary()["unreadable_tiles"]:
            unreadable.append({"path": str(path), "reason": f"damaged tiles: {damaged:,} of {len(mapped.boxes):,}"})
    return Mapped(maps, unreadable, loaded.statements())


def _written(mapped: SlideMap, model: Model, folder: Path) -> SlideMap:
    """Under the name that is free by now: another run may have written to the folder since this one began."""
    own: list[str | Columns] = [
        mapped.columns(),
        geojson(mapped),
        slide_page(mapped, model.statements()),
        json_text(model.record()),
    ]
    with taking_turns(folder):
        mapped = replace(mapped, name=output_names(folder, [mapped.path])[0])
        files = dict(zip((mapped.name + ending for ending in _ENDINGS), own, strict=True))
        check_folder(folder, files)
        write_files(folder, files | {SUMMARY: summary_with(folder, mapped.summary() | {"model": model.digest})})
    return mapped
