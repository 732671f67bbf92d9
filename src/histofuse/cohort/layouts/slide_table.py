"""A table of whole slides becomes a cohort of their tiles."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from histofuse.cohort.layouts.found import Found
from histofuse.cohort.names import counted, folded, tile_name
from histofuse.cohort.options import NO_BAGS, USUAL_TILE, DataOptions
from histofuse.cohort.slide_labels import classes_of_the_rest, findings, outline_of_label
from histofuse.cohort.tables import Table
from histofuse.errors import DataError, OptionError, SlideError
from histofuse.images.discovery import has_slide_name, is_slide, is_tiled_scan, might_be_slide
from histofuse.images.ref import ImageRef, Region

_OUTLINES = ("json", ".xml", ".zip", ".gz")
_FILES_TRIED = 3  # telling a slide from a TIFF image takes a read, which is too slow for every row of a large table


def lists_slides(table: Table, files: Sequence[str], options: DataOptions) -> bool:
    """A table that mixes slides and ordinary images is refused."""
    if any(cell.lower().endswith(_OUTLINES) for cell in table.columns.get("annotations", ())):  # others are remarks
        return True
    recognise = is_slide if any(map(is_slide, files[:_FILES_TRIED])) else has_slide_name
    slides = {at: table.columns["path"][at] for at, file in enumerate(files) if recognise(file)}
    is_cut = slides or options.tile or (options.mpp and any(map(is_tiled_scan, files[:_FILES_TRIED])))
    if is_cut and all(at in slides or might_be_slide(file) for at, file in enumerate(files)):
        return True
    table.refuse("of whole slides among ordinary images", slides, "Give the slides a table of their own.")
    return False


def tiles_of(
    table: Table, files: Sequence[str], columns: dict[str, Sequence[Any]], options: DataOptions, notes: list[str]
) -> Found:
    from histofuse.cohort.slides import cut_slide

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
    if len(set(columns.get("bag", names))) < len(set(names)):
        raise OptionError(
            f"--bag {options.bag} would join whole slides, and each is one bag already. Leave it out: with a patient "
            "column, each patient gets one answer too."
        )
    if not any(drawings) and options.bag != NO_BAGS:
        columns = {"bag": names} | columns
    scales = columns.get("mpp", [math.nan] * len(files))
    cuts, failures, known = {}, {}, set(labels)
    found = findings(labels, list(map(bool, drawings)), options.positive)
    for at, (file, label) in enumerate(zip(files, labels, strict=True)):
        try:
            cut = cut_slide(
                Path(file),
                shape=(side, side),
                mpp=options.mpp,
                slide_mpp=None if math.isnan(scales[at]) else scales[at],
                label=label or None,
                annotations=Path(drawings[at]) if drawings[at] else None,
                finding=label in found,
            )
        except (DataError, OptionError) as error:
            failures[at] = str(error)
        else:
            if len(own := outline_of_label(label, cut.outlined, known, label in found)) > 1:
                failures[at] = (
                    f"its label is '{label}', and its outlines are {' and '.join(own)}. "
                    "Make the label the class of the finding, or leave it empty to keep them all."
                )
            renamed = dict.fromkeys(own, label)
            classes = [renamed.get(name or "", name) for name in cut.classes]
            cuts[at] = cut._replace(classes=classes, outlined=[renamed.get(name, name) for name in cut.outlined])
            if own and folded(own[0]) != folded(label):
                notes = [*notes, f"Outlines of '{own[0]}' count as '{label}', their slide's label."]
    rests = classes_of_the_rest(labels, [cuts[at].outlined if at in cuts else None for at in range(len(files))])
    unclear = {at: f"{names[at]}  {' or '.join(rests[at])}" for at in cuts if isinstance(rests[at], list)}
    fix = "Put the class of that tissue in the label column, or leave the label empty to use the outlines alone."
    table.refuse("where the tissue outside the outlines could be of several classes", unclear, fix)
    tiles = [
        (at, image, name or str(rests[at]))
        for at, cut in cuts.items()
        for image, name in zip(cut.images, cut.classes, strict=True)
        if name is not None and (name or rests[at])
    ]
    notes = list(dict.fromkeys(notes)) + _notes_on_the_rest(
        names, labels, {at: (cut.outlined, rests[at]) for at, cut in cuts.items()}
    )
    # A slide that does not open stands as one tile, to be reported or skipped with the unreadable images.
    for at in [at for at in failures if tiles and not _opens(files[at])]:
        del failures[at]
        tiles.append(
            (at, ImageRef(files[at], region=Region(0, 0, side, side, (side, side))), labels[at] or tiles[0][2])
        )
    table.refuse("whose slide cannot be tiled", failures, "Fix them, or delete their rows.")
    columns = columns | {"slide_label": labels}
    of_tiles: dict[str, Sequence[Any]] = {
        **{column: [values[at] for at, _, _ in tiles] for column, values in columns.items()},
        "path": [tile_name(names[at], image.region) for at, image, _ in tiles if image.region],
        "diagnosis": [label for _, _, label in tiles],
        "mpp": [options.mpp] * len(tiles),
    }
    return Found("slides", [image for _, image, _ in tiles], of_tiles, notes=notes)


def _notes_on_the_rest(
    names: Sequence[str], labels: Sequence[str], slides: Mapping[int, tuple[list[str], object]]
) -> list[str]:
    kinds = {(labels[at], rest) for at, (_, rest) in slides.items() if rest and rest != labels[at]}
    notes = [
        f"On slides labelled '{label}', the tissue outside the outlines counts as '{rest}'." for label, rest in kinds
    ]
    if bare := [names[at] for at, (drawn, rest) in slides.items() if not drawn and not rest]:
        notes.append(f"Left out: {counted(len(bare), 'slide')} whose finding is not outlined, such as {bare[0]}.")
    return sorted(notes)


def _opens(file: str) -> bool:
    from histofuse.images.slide import open_slide

    with suppress(SlideError):
        return bool(open_slide(file))
    return False
