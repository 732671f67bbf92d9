"""An HDF5 file of one slide's tile features, as TRIDENT, CLAM and STAMP write it."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from histofuse.arrays import Matrix
from histofuse.cohort.hdf5 import SUFFIXES
from histofuse.cohort.places import Places
from histofuse.errors import DataError, UnreadableImageError, listing

_FEATURES = ("features", "feats")


class FeatureKind(NamedTuple):
    encoder: str  # empty where the file does not say
    width: int

    def __str__(self) -> str:
        return f"{self.width:,} features" + (f" of {self.encoder}" if self.encoder else "")


def has_feature_name(path: str) -> bool:
    """Tell a file of features by its name, and refuse PyTorch's, which are pickles."""
    suffix = os.path.splitext(path)[1].lower()
    if suffix in (".pt", ".pth"):
        raise DataError(
            f"{path} is a PyTorch file, which could run code when it is opened. Give the .h5 that CLAM writes beside "
            "it, or convert it: h5py.File('slide.h5', 'w')['features'] = torch.load('slide.pt', weights_only=True)"
        )
    return suffix in SUFFIXES


def kind_of(path: str) -> FeatureKind:
    with _opened(path) as features:
        return _kind(features)


def read_features(path: str) -> tuple[Matrix, FeatureKind]:
    """Read (tiles, width) values as float32."""
    with _opened(path) as features:
        values, kind = np.asarray(features[()], dtype=np.float32), _kind(features)
    if not np.isfinite(values).all():
        raise UnreadableImageError("some of its features are not numbers")
    return values, kind


def read_places(path: str) -> Places:
    with _opened(path) as features:
        count, coords = len(features), features.file.get("coords")
        x, y = (
            np.asarray(coords[()], dtype=float).T
            if coords and coords.shape == (count, 2)
            else np.full((2, count), np.nan)
        )
    steps = np.concatenate([np.diff(np.unique(along)) for along in (x, y)])
    return Places(np.full(count, path, object), x, y, np.full(count, steps.min() if len(steps) else np.nan))


def one_kind(kinds: Mapping[str, FeatureKind]) -> FeatureKind:
    """Return what all these files hold, or refuse a mixture. A file that names no encoder may be of any."""
    example = {kind: name for name, kind in kinds.items()}
    if len({kind.width for kind in example}) > 1 or len({kind.encoder for kind in example} - {""}) > 1:
        lines = [f"{name}  {kind}" for kind, name in example.items()]
        raise DataError(
            f"the feature files are of different kinds, such as\n{listing(lines)}\nGive files of one encoder."
        )
    return max(example)


def _kind(features: Any) -> FeatureKind:
    name = features.attrs.get("encoder", features.file.attrs.get("extractor", ""))
    return FeatureKind(name.decode(errors="replace") if isinstance(name, bytes) else str(name), features.shape[1])


@contextmanager
def _opened(path: str) -> Iterator[Any]:
    import h5py

    try:
        with h5py.File(path, "r", locking=False) as file:
            features = next((file[name] for name in _FEATURES if name in file), None)
            if not isinstance(features, h5py.Dataset) or features.ndim != 2 or features.dtype.kind not in "fiu":
                raise UnreadableImageError("it has no table 'features' or 'feats' with a row for each tile")
            if not features.size:
                raise UnreadableImageError("it holds no tiles")
            yield features
    except FileNotFoundError as error:
        raise UnreadableImageError("there is no such file") from error
    except OSError as error:
        raise UnreadableImageError(f"it cannot be read as HDF5 ({error})") from error
