"""Descriptors and encoders as a table of images, or as a file for each slide. No labels are needed."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack, overload

import numpy as np

from histofuse.cohort.inputs import as_inputs, load_inputs
from histofuse.cohort.options import USUAL_TILE
from histofuse.errors import DataError, OptionError, listing
from histofuse.extraction.loop import extract, unreadable_error
from histofuse.images.discovery import is_slide
from histofuse.method.feature_request import requested_blocks
from histofuse.reports.destinations import check_file, check_folder
from histofuse.workflows.declarations import FeaturesOptions, ImageFeaturesOptions
from histofuse.workflows.options import Options, as_list
from histofuse.workflows.results import FeatureFiles, Features
from histofuse.workflows.signatures import workflow
from histofuse.workflows.types import Images

_TABLES = (".csv", ".parquet")
_FOR_SLIDES = (
    "each slide gets an .h5 file of its tiles' features. Give the tiles' microns a pixel with --mpp, such as "
    "--mpp 0.5, and a folder with --out."
)


@overload
def features(paths: Images, features: str | Sequence[str], **options: Unpack[ImageFeaturesOptions]) -> Features: ...
@overload
def features(paths: Images, features: str | Sequence[str], **options: Unpack[FeaturesOptions]) -> FeatureFiles: ...
@workflow
def features(
    paths: Images, features: str | Sequence[str], **options: Unpack[FeaturesOptions]
) -> Features | FeatureFiles:
    """Measure descriptors and encoders of images, or of slides' tiles. No labels are needed.

    With `mpp` and a folder as `out`, the inputs are whole slides. Each gets an .h5 file, as TRIDENT writes it.

    Parameters
    ----------
    paths : path, DataFrame, array, or a list of paths or arrays
        Images or slides, folders, or one table with a `path` column. An array is uint8, of shape (rows, columns, 3).

    Returns
    -------
    Features
        `.values` has a row for each of `.paths` and a column for each of `.names`. `.table` is the same in pandas.
    FeatureFiles
        For slides: `.files` has one for each of `.paths`.

    Examples
    --------
    >>> histofuse.features("image.png", "lbp", channels="grey").values.shape
    (1, 256)
    """
    how, paths = Options("features", options), as_inputs(paths)
    if how["mpp"] is not None and how["out"] and Path(how["out"]).suffix.lower() not in _TABLES:
        return _of_slides(paths, as_list(features), how)
    inputs = load_inputs(paths, how.data)
    if how["overlap"] or all(not image.region and is_slide(image.path) for image in inputs.images):
        raise OptionError(_FOR_SLIDES)
    target = how["out"] and check_file(how["out"], _TABLES, paths, how["overwrite"])
    compute = how.compute.for_images(len(inputs.images))
    blocks, names = requested_blocks(as_list(features), how["channels"], how["convention"], how["prepare"], compute)
    found = extract(inputs.images, blocks, compute)
    unreadable = [{"path": inputs.names[row], "reason": why} for row, why in sorted(found.failures.items())]
    if unreadable and (not compute.skip_unreadable or len(unreadable) == found.rows):
        raise unreadable_error(unreadable, found.rows)
    rows = np.delete(np.arange(found.rows), list(found.failures))
    result = Features(
        [inputs.names[row] for row in rows], names, unreadable, [found.matrices[b.key] for b in blocks], rows
    )
    if target:
        from histofuse.reports.feature_files import write_features

        write_features(*target, names, result.pieces())
    return result


def _of_slides(paths: Sequence[Any], features: Sequence[str], how: Options) -> FeatureFiles:
    from histofuse.images.tiling import check_overlap
    from histofuse.reports import slide_features
    from histofuse.slidemap.listing import ListedSlide, list_slides

    data, compute = how.data, how.compute
    assert data.mpp
    check_overlap(how["overlap"])
    folder = check_folder(how["out"], [], paths, how["overwrite"])
    settings = how["channels"], how["convention"], how["prepare"]
    blocks, names = requested_blocks(features, *settings, compute)
    listed = list_slides(
        paths, data, None, compute.skip_unreadable, "in a table of slides with the columns path and mpp"
    )
    files = slide_features.file_names(folder, [slide.path for slide in listed.slides])
    folder.check(files + [slide_features.TABLE] * listed.from_table)
    encoder = slide_features.encoder_name(features, *settings)
    request = slide_features.Request(blocks, encoder, data.tile or USUAL_TILE, data.mpp, how["overlap"])
    written: dict[ListedSlide, str] = {}
    faults = []
    for slide, file in zip(listed.slides, files, strict=True):
        name, fault = slide_features.write_slide_features(folder, file, slide, request, compute)
        written |= {slide: name} if name else {}
        faults += [{"path": str(slide.path), "reason": fault}] * bool(fault)
    if listed.from_table and written:
        slide_features.write_table(folder, written)
    if faults and not (compute.skip_unreadable and written):
        raise DataError(
            f"{len(faults):,} of {len(files):,} slides have no file\n"
            f"{listing(['  '.join(fault.values()) for fault in faults], 30)}\n"
            "Fix them, or pass --skip-unreadable to leave out what cannot be read. The other slides' files are written."
        )
    slides = [str(slide.path) for slide in written]
    return FeatureFiles(slides, [folder / file for file in written.values()], names, listed.unreadable + faults)
