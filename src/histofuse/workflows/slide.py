"""A model's answers over whole slides."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from histofuse.model.file import as_model
from histofuse.model.model import Model
from histofuse.reports.files import check_folder, distinct_stems, json_text, write_files
from histofuse.reports.slide_files import geojson, protect_annotations, slide_page
from histofuse.slidemap.mapping import SlideMap, map_slide
from histofuse.slidemap.scale import find_slides, model_scale
from histofuse.workflows.options import COMPUTE, Location, as_list, sorted_options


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
    """With `out`, write each slide's tiles, GeoJSON and page as it is finished, and then summary.csv."""
    compute = sorted_options(options, COMPUTE).compute
    folder = out and check_folder(out, ["summary.csv"])
    loaded = as_model(model).for_work(compute)
    tile_mpp = model_scale(loaded.card, model_mpp)
    paths, unreadable = find_slides(as_list(slides), mpp, compute.skip_unreadable)
    maps, statements, names = [], loaded.statements(), distinct_stems(map(str, paths))
    if folder:
        for name in names:
            protect_annotations(folder, name)
    for path, name in zip(paths, names, strict=True):
        maps.append(mapped := map_slide(loaded, path, name, mpp, tile_mpp, compute))
        if damaged := mapped.summary()["unreadable_tiles"]:
            unreadable.append({"path": str(path), "reason": f"damaged tiles: {damaged:,} of {len(mapped.boxes):,}"})
        if folder:
            files = {"tiles.csv": mapped.columns(), "geojson": geojson(mapped), "html": slide_page(mapped, statements)}
            write_files(folder, {f"{name}.{ending}": content for ending, content in files.items()})  # type: ignore[misc]
    if folder:
        rows = [mapped.summary() | {"model": loaded.digest} for mapped in maps]
        summary = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        write_files(folder, {"summary.csv": summary, "summary.run.json": json_text(loaded.record())})
    return Mapped(maps, unreadable, statements)
