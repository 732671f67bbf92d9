"""Near copies among sketched images, found by locality-sensitive hashing: the time grows in step with their number."""

from collections.abc import Iterator

import numpy as np

from histofuse.arrays import Indices, Mask, Matrix, Vector
from histofuse.extraction.alignment import glance, same_tissue, warps_between
from histofuse.extraction.sketch import FIELDS, FRAMES, FREQUENCIES
from histofuse.progress import progress

SEARCH_VERSION = 2  # raise it when the search would find other pairs
_LEAST_AT_A_GLANCE = 0.3
_TABLES = 20
_SPARE_BITS = 1  # beyond those that number the codes, so that few meet by chance
_MOST_FAILURES = 6  # for one image, so that a mark that all of them bear cannot make every pair a suspect
_PAIRS_AT_A_TIME = 1024
_PLACE_BITS = 28
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing


def near_copies(sketches: Matrix, rows: Indices, groups: Indices) -> Indices:
    """(pairs, 2) positions in `rows` of copies: enough to connect every two of `groups` that share a picture.

    `groups` has a number from 0 for each of `rows`. Images of one group, or of groups since joined, are not compared.
    """
    from scipy.cluster.hierarchy import DisjointSet

    records = np.asarray(sketches).view(FIELDS)[:, 0]
    codes = records["codes"][rows].ravel()
    places = np.flatnonzero(codes).astype(np.uint32)
    codes = codes[places]
    failures = np.zeros(len(rows), dtype=np.intp)
    pairs: list[tuple[int, int]] = []
    refuted: set[tuple[int, int]] = set()
    with progress("Looking for near copies", _TABLES) as advance:
        for bits in _hashed_bits(len(codes)):
            first, second = _suspects(codes, places, bits, groups, failures < _MOST_FAILURES)
            joined = DisjointSet(groups[np.concatenate([first, second]) // FRAMES].tolist())
            for one, other, warp in _alike_at_a_glance(records, rows, first, second):
                if (one, other) in refuted or joined.connected(groups[one], groups[other]):
                    continue
                if same_tissue(records["thumbnail"][rows[one]], records["thumbnail"][rows[other]], warp):
                    joined.merge(groups[one], groups[other])
                    pairs.append((one, other))
                else:
                    refuted.add((one, other))
                    failures[[one, other]] += 1
            renamed = np.arange(groups.max(initial=0) + 1)
            renamed[list(joined)] = [joined[group] for group in joined]
            groups = renamed[groups]
            advance(1)
    return np.array(pairs, dtype=np.intp).reshape(-1, 2)


def _hashed_bits(codes: int) -> Iterator[np.uint64]:
    """For each hash table, a mask of the bits that it reads. Low frequencies change least, so they are favoured."""
    random = np.random.default_rng(0)
    steadiness = 1 / np.add.outer(FREQUENCIES**2, FREQUENCIES**2).ravel() ** 0.5
    for _ in range(_TABLES):
        chosen = random.choice(64, codes.bit_length() + _SPARE_BITS, replace=False, p=steadiness / steadiness.sum())
        yield np.packbits(np.isin(np.arange(64), chosen)).view("<u8")[0]


def _suspects(codes: Vector, places: Vector, bits: np.uint64, groups: Indices, searched: Mask) -> tuple[Vector, Vector]:
    """The places of pairs of frames, from different groups, whose codes are close: the closest for each image."""
    keys = codes & bits
    keys *= _MIXER
    keys &= ~np.uint64(2**_PLACE_BITS - 1)
    keys |= np.arange(len(codes), dtype=np.uint32)
    keys.sort()
    met = np.flatnonzero(keys[1:] ^ keys[:-1] < 2**_PLACE_BITS)  # neighbours in a bucket, which chain a large family
    first, second = ((keys[own] % 2**_PLACE_BITS).view(np.int64) for own in (met, met + 1))
    different = np.bitwise_count(codes[first] ^ codes[second])
    close = different <= np.clip(32 - len(codes).bit_length(), 8, 12)  # among more codes, more are close by chance
    first, second, different = places[first[close]], places[second[close]], different[close]
    one, other = first // FRAMES, second // FRAMES
    open_ = np.flatnonzero((groups[one] != groups[other]) & (searched[one] | searched[other]))
    open_ = open_[np.argsort(different[open_], kind="stable")]
    closest = open_[np.sort(np.unique(one[open_], return_index=True)[1])]
    return first[closest], second[closest]


def _alike_at_a_glance(
    records: Vector, rows: Indices, first: Vector, second: Vector
) -> Iterator[tuple[int, int, Matrix]]:
    """The pairs of images that are worth a closer look, each with the warp from one to the other."""
    for start in range(0, len(first), _PAIRS_AT_A_TIME):
        (one, frame), (other, match) = (
            np.divmod(own[start : start + _PAIRS_AT_A_TIME], FRAMES) for own in (first, second)
        )
        warps = warps_between(records["frames"][rows[one], frame], records["frames"][rows[other], match])
        alike = glance(records["thumbnail"][rows[one]], records["thumbnail"][rows[other]], warps) >= _LEAST_AT_A_GLANCE
        yield from zip(one[alike].tolist(), other[alike].tolist(), warps[alike], strict=True)
