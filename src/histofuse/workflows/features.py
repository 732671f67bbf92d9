"""Descriptors and encoders as a table. No labels are needed."""

from collections.abc import Sequence
from typing import Unpack

import numpy as np

from histofuse.cohort.inputs import load_inputs
from histofuse.extraction.loop import extract, unreadable_error
from histofuse.method.feature_request import requested_blocks
from histofuse.reports.destinations import check_file
from histofuse.workflows.declarations import FeaturesOptions, Location
from histofuse.workflows.options import Options, as_list
from histofuse.workflows.results import Features
from histofuse.workflows.signatures import workflow


@workflow
def features(
    paths: Location | Sequence[Location], features: str | Sequence[str], **options: Unpack[FeaturesOptions]
) -> Features:
    """Measure descriptors and encoders of images. No labels are needed.

    Parameters
    ----------
    paths : path, DataFrame, array, or a list of paths or arrays
        Images, folders, or one table with a `path` column. An array is uint8, of shape (rows, columns, 3).

    Returns
    -------
    Features
        `.values` has a row for each of `.paths` and a column for each of `.names`. `.table` is the same in pandas.

    Examples
    --------
    >>> histofuse.features("image.png", "lbp", channels="grey").values.shape
    (1, 256)
    """
    how, paths = Options("features", options), as_list(paths)
    target = how["out"] and check_file(how["out"], [".csv", ".parquet"], paths, how["overwrite"])
    inputs = load_inputs(paths, how.data)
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
