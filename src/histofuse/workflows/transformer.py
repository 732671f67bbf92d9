"""Image features inside scikit-learn."""

import os
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from histofuse.arrays import Image, Matrix, Vector
from histofuse.errors import OptionError
from histofuse.extraction.blocks import Block
from histofuse.extraction.loop import chunks_of, extract, unreadable_error
from histofuse.extraction.measuring import measure_images
from histofuse.extraction.options import Compute
from histofuse.images.ref import ImageRef
from histofuse.method.feature_request import requested_blocks
from histofuse.parallel import parallel_map
from histofuse.workflows.options import as_list


class ImageFeatures(TransformerMixin, BaseEstimator):
    """A scikit-learn transformer that turns paths, or 8-bit arrays, into rows of features.

    It learns nothing, and caches what it reads from paths.

    Parameters
    ----------
    features : str or list of str, default 'glcm4'
        Descriptors or encoders, as for `histofuse.features`.
    channels, convention, prepare, device, workers, precision
        As for `histofuse.features`.

    Examples
    --------
    >>> histofuse.ImageFeatures("lbp").fit_transform(["image.png"]).shape
    (1, 768)
    """

    def __init__(
        self,
        features: str | Sequence[str] = "glcm4",
        channels: str = "rgb",
        convention: str = "standard",
        prepare: Sequence[str] = (),
        device: str = "auto",
        workers: int | None = None,
        precision: str = "full",
    ) -> None:
        self.features, self.channels, self.convention, self.prepare = features, channels, convention, prepare
        self.device, self.workers, self.precision = device, workers, precision

    def fit(self, X: Any, y: Any = None) -> Self:
        self._request()  # a wrong setting should fail here
        return self

    def transform(self, X: Any) -> Matrix:
        blocks, compute = self._request()[0], self._compute()
        if isinstance(X, np.ndarray) and X.ndim == 3 and X.shape[2] in (3, 4):
            raise OptionError(f"an array of shape {X.shape} is one image. Give a list of images.")
        # One column of paths may come as a table, from a ColumnTransformer.
        items = list(np.asarray(X)[:, 0] if getattr(X, "shape", ())[1:] == (1,) else as_list(X))
        if all(isinstance(item, str | os.PathLike) for item in items):
            found = extract([ImageRef(os.path.abspath(item)) for item in items], blocks, compute)
            if found.failures:
                lines = [{"path": str(items[row]), "reason": why} for row, why in sorted(found.failures.items())]
                raise unreadable_error(lines, len(items), can_skip=False)
            return np.hstack([found.matrices[block.key] for block in blocks])

        def measured(chunk: Sequence[Any]) -> Matrix:
            matrices = measure_images(blocks, [_as_image(item) for item in chunk])
            return np.hstack([matrices[block.key] for block in blocks])

        with parallel_map(measured, list(chunks_of(items, compute.threads)), compute.threads) as rows:
            return np.vstack(list(rows))

    def get_feature_names_out(self, input_features: Any = None) -> Vector:
        return np.array(self._request()[1], dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit, tags.input_tags.string, tags.input_tags.two_d_array = False, True, False
        return tags

    def _compute(self) -> Compute:
        return Compute(self.device, self.workers, self.precision)

    def _request(self) -> tuple[list[Block], list[str]]:
        return requested_blocks(as_list(self.features), self.channels, self.convention, self.prepare, self._compute())


def _as_image(item: Any) -> Image:
    array = np.asarray(item)
    if array.dtype != np.uint8 or not array.size or array.ndim < 2 or array.shape[2:] not in ((), (3,)):
        raise OptionError(
            f"an image is {array.dtype} of shape {array.shape}. "
            "Give a list of paths, or of uint8 arrays of shape (rows, columns, 3) or (rows, columns)."
        )
    return np.ascontiguousarray(array) if array.ndim == 3 else np.dstack([array] * 3)
