"""A model's answers over whole slides."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from histofuse.model.file import as_model
from histofuse.model.model import Model
from histofuse.reports.destinations import check_folder, distinct_stems
from histofuse.reports.files import Columns, json_text, write_files
from histofuse.reports.slide_files import geojson, slide_page
from histofuse.reports.slide_summary import SUMMARY, output_names, summary_with
from histofuse.slidemap.mapping import SlideMap, map_slide
from histofuse.slidemap.scale import find_slides, model_scale
from histofuse.workflows.options import COMPUTE, Location, as_list, sorted_options

_ENDINGS = (".tiles.csv", ".geojson", ".html", ".run.json")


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
    folder = out and check_folder(out, [SUMMARY])
    loaded = as_model(model).for_work(compute)
    tile_mpp = model_scale(loaded.card, model_mpp)
    paths, unreadable = find_slides(as_list(slides), mpp, compute.skip_unreadable)
    names = output_names(folder, paths) if folder else distinct_stems(map(str, paths))
    if folder:
        check_folder(folder, [name + ending for name in names for ending in _ENDINGS])
    maps, statements, record = [], loaded.statements(), json_text(loaded.record())
    for path, name in zip(paths, names, strict=True):
        maps.append(mapped := map_slide(loaded, path, name, mpp, tile_mpp, compute))
        if damaged := mapped.summary()["unreadable_tiles"]:
            unreadable.append({"path": str(path), "reason": f"damaged tiles: {damaged:,} of {len(mapped.boxes):,}"})
        if folder:
            own: list[str | Columns] = [mapped.columns(), geojson(mapped), slide_page(mapped, statements), record]
            files = dict(zip((name + ending for ending in _ENDINGS), own, strict=True))
            write_files(folder, files | {SUMMARY: summary_with(folder, mapped.summary() | {"model": loaded.digest})})
    return Mapped(maps, unreadable, statements)
