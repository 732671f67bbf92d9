"""A table of whole slides becomes a cohort of their tiles."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from histofuse.cohort.layouts.found import Found
from histofuse.cohort.names import tile_name
from histofuse.cohort.options import NO_BAGS, DataOptions
from histofuse.cohort.tables import Table
from histofuse.errors import DataError, OptionError, SlideError
from histofuse.images.discovery import has_slide_name, is_slide, might_be_slide
from histofuse.images.ref import ImageRef, Region

USUAL_TILE = 256
_OUTLINES = ("json", ".xml", ".zip", ".gz")
_FILES_TRIED = 3  # telling a slide from a TIFF image takes a read, which is too slow for every row of a large table


def lists_slides(table: Table, files: Sequence[str], options: DataOptions) -> bool:
    """A table that mixes slides and ordinary images is refused."""
    if any(cell.lower().endswith(_OUTLINES) for cell in table.columns.get("annotations", ())):  # others are remarks
        return True
    recognise = is_slide if any(map(is_slide, files[:_FILES_TRIED])) else has_slide_name
    slides = {at: table.columns["path"][at] for at, file in enumerate(files) if recognise(file)}
    if (slides or options.tile) and all(at in slides or might_be_slide(file) for at, file in enumerate(files)):
        return True
    table.refuse("of whole slides among ordinary images", slides, "Give the slides a table of their own.")
    return False


def tiles_of(
    table: Table, files: Sequence[str], columns: dict[str, Sequence[Any]], options: DataOptions, notes: list[str]
) -> Found:
    from histofuse.cohort.slides import slide_tiles

    side = options.tile or USUAL_TILE
    if options.mpp is None:
        raise OptionError(
            f"{table.path.name} lists whole slides, which are cut into tiles of {side} pixels. "
            "Give the tiles' microns a pixel with --mpp, such as --mpp 0.5."
        )
    names, labels = columns["path"], columns["diagnosis"]
    drawings = table.files("annotations") if "annotations" in table.columns else [""] * len(files)
    bare = {at: name for at, name in enumerate(names) if not labels[at] and not drawings[at]}
    table.refuse("with no label and no annotations", bare, "Give each slide one or the other.")
    if options.target == "subtype":
        drawn = {at: name for at, name in enumerate(names) if drawings[at]}
        fix = "A slide's subtype is not that of each region. Name the subtypes in QuPath, and leave out --target."
        table.refuse("with annotations and a subtype", drawn, fix)
    if not any(drawings) and options.bag != NO_BAGS:
        columns = {"bag": names} | columns
    scales = columns.get("mpp", [math.nan] * len(files))
    tiles: list[tuple[int, ImageRef, str]] = []
    failures: dict[int, str] = {}
    for at, file in enumerate(files):
        try:
            cut = slide_tiles(
                Path(file),
                shape=(side, side),
                mpp=options.mpp,
                slide_mpp=None if math.isnan(scales[at]) else scales[at],
                label=labels[at] or None,
                annotations=Path(drawings[at]) if drawings[at] else None,
            )
        except (DataError, OptionError) as error:
            failures[at] = str(error)
        else:
            tiles += [(at, image, label) for image, label in cut]
    # A slide that does not open stands as one tile, to be reported or skipped with the unreadable images.
    for at in [at for at in failures if tiles and not _opens(files[at])]:
        del failures[at]
        tiles.append(
            (at, ImageRef(files[at], region=Region(0, 0, side, side, (side, side))), labels[at] or tiles[0][2])
        )
    table.refuse("whose slide cannot be tiled", failures, "Fix them, or delete their rows.")
    of_tiles: dict[str, Sequence[Any]] = {
        **{column: [values[at] for at, _, _ in tiles] for column, values in columns.items()},
        "path": [tile_name(names[at], image.region) for at, image, _ in tiles if image.region],
        "diagnosis": [label for _, _, label in tiles],
        "mpp": [options.mpp] * len(tiles),
    }
    return Found("slides", [image for _, image, _ in tiles], of_tiles, notes=notes)


def _opens(file: str) -> bool:
    from histofuse.images.slide import open_slide

    with suppress(SlideError):
        return bool(open_slide(file))
    return False
