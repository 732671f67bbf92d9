"""A slide's tile features as an HDF5 file in TRIDENT's layout, and a table that lists such files."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from xxhash import xxh3_128_hexdigest

from histofuse.cohort.names import printable
from histofuse.extraction.blocks import Block
from histofuse.extraction.loop import stream
from histofuse.extraction.options import Compute
from histofuse.images.ref import ImageRef
from histofuse.images.slide import Slide, open_slide
from histofuse.images.tiling import require_scale, tissue_tiles
from histofuse.recipe.loading import split_settings
from histofuse.reports.destinations import Destination, distinct_stems
from histofuse.reports.files import write_files
from histofuse.slidemap.listing import ListedSlide
from histofuse.storage import draft_of

TABLE = "features.csv"

_SOURCE = "histofuse_source"  # a hash of the slide's path, which tells two slides of one name apart
_MICRONS_AT_1X = 10  # TRIDENT takes a magnification to be this over the microns a pixel
_CHUNK_VALUES = 1 << 16


class Request(NamedTuple):
    """What to measure, and in which tiles."""

    blocks: list[Block]
    encoder: str
    side: int
    mpp: float
    overlap: float


def encoder_name(features: Sequence[str], channels: str, convention: str, prepare: Sequence[str]) -> str:
    """Name what is measured, so that files made in other ways are told apart. A local encoder goes by its folder."""
    names = []
    for feature in features:
        name = split_settings(feature)[0]
        names.append(feature.replace(name, Path(name).name, 1) if os.path.exists(name) else feature)
    changes = [channels] * (channels != "rgb") + [convention] * (convention != "standard") + list(prepare)
    return " and ".join(names) + f" ({', '.join(changes)})" * bool(changes)


def file_names(folder: Destination, slides: Sequence[Path]) -> list[str]:
    """Name the slides' files. A slide keeps its name and takes no other's: two cases may each have an HE.svs."""
    stems = {source: file.stem for file in sorted(folder.path.glob("*.h5")) if (source := _source_in(file))}
    fresh = iter(distinct_stems([str(slide) for slide in slides if _source(slide) not in stems], stems.values()))
    return [(stems.get(_source(slide)) or next(fresh)) + ".h5" for slide in slides]


def write_slide_features(
    folder: Destination, file: str, listed: ListedSlide, request: Request, compute: Compute
) -> tuple[str | None, str]:
    """Write one slide's file, a few rows at a time. Returns its name, or None if there is none, and any fault."""
    slide, path = open_slide(listed.path, listed.mpp), str(listed.path.absolute())
    regions = tissue_tiles(slide, (request.side,) * 2, request.mpp, request.overlap).regions
    if not regions:
        return None, "no tile has tissue"
    width, read = sum(block.width for block in request.blocks), []
    with draft_of(folder / file) as draft:
        with (
            h5py.File(draft, "w", locking=False) as content,
            closing(stream([ImageRef(path, region=region) for region in regions], request.blocks, compute)) as chunks,
        ):
            shape = max(1, min(len(regions), _CHUNK_VALUES // width)), width
            features = content.create_dataset("features", (0, width), np.float32, maxshape=(None, width), chunks=shape)
            for chunk in chunks:
                read.append(~np.isin(np.arange(chunk.rows), list(chunk.failures)))
                values = np.hstack([chunk.matrices[block.key] for block in request.blocks], dtype=np.float32)[read[-1]]
                features.resize(len(features) + len(values), axis=0)
                features[len(features) - len(values) :] = values
            corners = np.array([region[:2] for region in regions], np.int64)[np.concatenate(read)]
            name = {"name": printable(listed.path.stem)}
            features.attrs.update(name | {"encoder": printable(request.encoder)})
            content.create_dataset("coords", data=corners).attrs.update(name | _geometry(slide, request))
            content.attrs[_SOURCE] = _source(listed.path)
        damaged = len(regions) - len(corners)
        fault = f"damaged tiles: {damaged:,} of {len(regions):,}" * bool(damaged)
        if damaged and not (compute.skip_unreadable and len(corners)):
            return None, fault
        with folder.locked():
            if _source_in(folder / file) not in (None, _source(listed.path)):  # another run has taken the name
                (file,) = file_names(folder, [listed.path])
            folder.publish({file: draft})
    return file, fault


def write_table(folder: Destination, files: Mapping[ListedSlide, str]) -> None:
    """List the feature files with their slides' labels and patients, as a table for `train` and `evaluate`."""
    rows = [
        {"path": file, **dict(slide.cells)}
        | ({"patient": slide.patient} if slide.patient else {})
        | {"source": printable(slide.path)}
        for slide, file in files.items()
    ]
    write_files(folder, {TABLE: {name: np.array([row.get(name, "") for row in rows], object) for name in rows[0]}})


def _geometry(slide: Slide, request: Request) -> dict[str, Any]:
    slide_mpp = require_scale(slide)
    return {
        "patch_size": request.side,
        "patch_size_level0": round(request.side * request.mpp / slide_mpp),
        "level0_magnification": _MICRONS_AT_1X / slide_mpp,
        "target_magnification": _MICRONS_AT_1X / request.mpp,
        "overlap": round(request.side * request.overlap),
        "level0_width": slide.dimensions[0],
        "level0_height": slide.dimensions[1],
    }


def _source(slide: Path) -> str:
    return xxh3_128_hexdigest(os.fsencode(os.path.realpath(slide)))


def _source_in(file: Path) -> str | None:
    with suppress(OSError, KeyError), h5py.File(file, "r", locking=False) as content:
        return str(content.attrs[_SOURCE])
    return None
