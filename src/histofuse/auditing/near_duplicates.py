"""Copies of an image, even flipped, turned or recompressed, found by hashing: the time grows in step with their number.

An image's signature is the cosine transform of its thumbnail. A flip changes only the signs of the coefficients, and
a transposition swaps them, so all eight orientations come from one transform.
"""

from collections.abc import Iterator

import numpy as np
from scipy.fft import dctn

from histofuse.arrays import Indices, Matrix

THUMBNAIL = 16
LEAST_LIKENESS = 0.9  # the cosine between signatures
_HASHED = 8  # the lowest frequencies in each direction, which recompression changes least
_TABLES = 20
_SPARE_BITS = 4  # beyond those that number the images, so that few meet by chance
_FROM_A_BUCKET = 3  # enough to chain a large family of copies together
_PAIRS_AT_A_TIME = 50_000


def signatures(thumbnails: Matrix) -> Matrix:
    """(n, THUMBNAIL² × 3) pixels give (n, THUMBNAIL, THUMBNAIL) unit vectors."""
    grey = thumbnails.reshape(-1, THUMBNAIL, THUMBNAIL, 3).sum(axis=3, dtype=np.float32)
    # Weighing by frequency keeps two plain gradients, such as two edges of tissue, from matching.
    frequency = np.hypot(*np.indices((THUMBNAIL, THUMBNAIL), dtype=np.float32))
    frequency[0], frequency[:, 0] = 0, 0  # nor should two straight borders of a scan
    weighed = dctn(grey, axes=(1, 2), norm="ortho", overwrite_x=True) * frequency
    return np.asarray(weighed / (np.linalg.norm(weighed, axis=(1, 2), keepdims=True) + 1e-6))


def near_pairs(signed: Matrix) -> Indices:
    """(pairs, 2) rows that are copies of each other. A family is connected, though not every pair of it is listed."""
    count = len(signed)
    if count < 2:
        return np.empty((0, 2), dtype=np.intp)
    bits = count.bit_length() + _SPARE_BITS
    low = signed[:, :_HASHED, :_HASHED].reshape(count, -1)
    random = np.random.default_rng(0)
    candidates: list[list[Indices]] = [[] for _ in range(8)]
    for _ in range(_TABLES):
        planes = random.standard_normal((bits, _HASHED, _HASHED), dtype=np.float32)
        codes = [(low @ turned.reshape(bits, -1).T > 0) @ (1 << np.arange(bits)) for turned in _orientations(planes)]
        order = np.argsort(codes[0], kind="stable")
        stored = codes[0][order]
        for found, asked in zip(candidates, codes, strict=True):
            askers = np.argsort(asked)  # a search in order is several times as quick
            places = np.searchsorted(stored, asked[askers])
            for _ in range(_FROM_A_BUCKET):
                met = stored[np.minimum(places, count - 1)] == asked[askers]
                askers, places = askers[met & (places < count)], places[met & (places < count)]
                found.append(askers * count + order[places])
                places = places + 1
    pairs = []
    for orientation, found in enumerate(candidates):
        proposed = np.column_stack(np.divmod(np.unique(np.concatenate(found)), count))
        proposed = proposed[proposed[:, 0] != proposed[:, 1]]
        for part in np.array_split(proposed, 1 + len(proposed) // _PAIRS_AT_A_TIME):
            turned = next(_orientations(signed[part[:, 1]], start=orientation))
            pairs.append(part[np.einsum("nij,nij->n", signed[part[:, 0]], turned) >= LEAST_LIKENESS])
    return np.unique(np.sort(np.concatenate(pairs), axis=1), axis=0)


def _orientations(coefficients: Matrix, start: int = 0) -> Iterator[Matrix]:
    signs = np.resize(np.array([1, -1], dtype=np.float32), coefficients.shape[1])
    for orientation in range(start, 8):
        turned = coefficients.transpose(0, 2, 1) if orientation & 4 else coefficients
        turned = turned * signs if orientation & 1 else turned
        yield turned * signs[:, None] if orientation & 2 else turned
