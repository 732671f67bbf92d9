"""An HDF5 file of one slide's tile features, as TRIDENT, CLAM and STAMP write it."""

import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from histofuse.arrays import Matrix, Vector
from histofuse.cohort.hdf5 import SUFFIXES
from histofuse.cohort.places import Places
from histofuse.errors import DataError, UnreadableImageError, listing

MAX_TILES, MAX_WIDTH, MAX_VALUES = 5_000_000, 500_000, 1_000_000_000

_FEATURES = ("features", "feats")
_STAMP_RELEASE = re.compile(r"^STAMP-extract-[^_]*_")  # its first version put this before the encoder's name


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
            "it, or convert it: "
            "h5py.File('slide.h5', 'w')['features'] = torch.load('slide.pt', 'cpu', weights_only=True).float()"
        )
    return suffix in SUFFIXES


def kind_of(path: str) -> FeatureKind:
    """Read a file's encoder and width, and none of its values."""
    with _opened(path) as (features, _):
        return _kind(features)


def read_features(path: str) -> tuple[Matrix, FeatureKind]:
    """Read (tiles, width) values as float32."""
    with _opened(path) as (features, _), np.errstate(over="ignore"):
        values, kind = np.asarray(features[()], dtype=np.float32), _kind(features)
    if not np.isfinite(values).all():
        raise UnreadableImageError("some of its features are not numbers")
    return values.reshape(-1, kind.width), kind


def read_places(path: str) -> Places:
    """Read the tiles' corners and side, in the file's own unit: full-resolution pixels, or STAMP's microns."""
    with _opened(path) as (features, coords):
        count = features.shape[-2]
        x, y, side = np.full((3, count), np.nan)
        if coords is not None and coords.shape in ((count, 2), (1, count, 2)) and coords.dtype.kind in "fiu":
            corners = np.asarray(coords[()], dtype=float).reshape(count, 2)
            x, y = np.where(np.isfinite(corners).all(axis=1), corners.T, np.nan)
            side[:] = _stated_side(coords) or _usual_step(x, y)
    return Places(np.full(count, path, object), x, y, side)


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
    """TRIDENT names the encoder on the table, and STAMP on the file. CLAM does not."""
    name = features.attrs.get("encoder", features.file.attrs.get("extractor", ""))
    name = name.decode(errors="replace") if isinstance(name, bytes) else str(name)
    return FeatureKind("" if name == "None" else _STAMP_RELEASE.sub("", name), features.shape[-1])


def _stated_side(coords: Any) -> float | None:
    own, whole = coords.attrs, coords.file.attrs
    stated = [
        own.get("patch_size_level0"),  # TRIDENT
        own.get("patch_size") if np.array_equal(own.get("patch_level"), 0) else None,  # kept from CLAM's list of tiles
        whole.get("tile_size_um"),  # STAMP from 2.1
        whole.get("tile_size"),  # STAMP 2.0
    ]
    return next((float(side) for side in stated if isinstance(side, np.number) and 0 < float(side) < np.inf), None)


def _usual_step(x: Vector, y: Vector) -> float:
    """Find the commonest step along a row or column. The least will not do: CLAM gives each piece its own grid."""
    steps = []
    for along, line in ((x, y), (y, x)):
        order = np.lexsort((along, line))
        step = np.diff(along[order])
        steps.append(step[(np.diff(line[order]) == 0) & (step > 0)])
    sizes, counts = np.unique(np.concatenate(steps), return_counts=True)
    return float(sizes[counts.argmax()]) if len(sizes) else np.nan


@contextmanager
def _opened(path: str) -> Iterator[tuple[Any, Any]]:
    """Yield the features, (tiles, width) or a batch of one such, and the coordinates or None."""
    import h5py

    try:
        with h5py.File(path, "r", locking=False) as file:
            tables = (_table(file, name) for name in _FEATURES)
            features = next((table for table in tables if table is not None), None)
            if features is not None and not features.size:
                raise UnreadableImageError("it holds no tiles")
            if features is None or features.ndim < 2 or features.shape[:-2] not in ((), (1,)):
                raise UnreadableImageError("it has no table 'features' or 'feats' with a row for each tile")
            if features.dtype.kind not in "fiu":
                raise UnreadableImageError("its features are not numbers")
            yield features, _table(file, "coords")
    except FileNotFoundError as error:
        raise UnreadableImageError("there is no such file") from error
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:  # h5py raises each for some damage
        raise UnreadableImageError(f"it cannot be read as HDF5 ({error})") from error


def _table(file: Any, name: str) -> Any:
    """Get a data set, or None. Refuse one that lies in another file, is too large, or was never filled."""
    import h5py

    if (link := file.get(name, getlink=True)) is None:
        return None
    elsewhere = f"its '{name}' is a link, or is kept in other files: copy the values into this one"
    if not isinstance(link, h5py.HardLink):
        raise UnreadableImageError(elsewhere)
    if not isinstance(table := file[name], h5py.Dataset):
        return None
    if table.external or table.is_virtual:
        raise UnreadableImageError(elsewhere)
    for shape in filter(None, (table.shape, table.chunks)):
        if math.prod(shape[:-1]) > MAX_TILES or shape[-1] > MAX_WIDTH or math.prod(shape) > MAX_VALUES:
            raise UnreadableImageError(
                f"its '{name}' is {' × '.join(f'{side:,}' for side in shape)}, and the limit is {MAX_TILES:,} tiles, "
                f"{MAX_WIDTH:,} features and {MAX_VALUES:,} values"
            )
    packed = table.id.get_create_plist().get_nfilters()
    if table.size and table.id.get_storage_size() < (1 if packed else table.nbytes):
        raise UnreadableImageError(f"its '{name}' was not written to the end")
    return table
