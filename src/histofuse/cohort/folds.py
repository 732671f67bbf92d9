"""Stratified draws of whole groups. Plain functions of arrays, which depend on the seed and not on the row order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from histofuse.arrays import Indices, Matrix, Vector
from histofuse.errors import SplitError

Seed = int | Sequence[int]

# Groups are placed largest first, which evens out the folds. Blurring the sizes lets the seed change the order.
SIZE_BLUR = 0.25
# Of the groups that hold the same classes, this many for each fold are placed one by one; smaller ones are dealt out.
PLACED_WITH_CARE = 100


class _Holdings(NamedTuple):
    """How many images of each class each group holds: an entry for each pair that occurs, in order of group."""

    group: Indices
    target: Indices
    images: Indices
    starts: Indices  # each group's first entry
    group_of_row: Indices


def _holdings(targets: Vector, groups: Vector) -> _Holdings:
    group_of_row = np.unique(groups, return_inverse=True)[1]
    classes, target_of_row = np.unique(targets, return_inverse=True)
    pairs, images = np.unique(group_of_row * len(classes) + target_of_row, return_counts=True)
    group, target = np.divmod(pairs, max(len(classes), 1))
    return _Holdings(group, target, images, np.flatnonzero(np.diff(group, prepend=-1)), group_of_row)


def groups_of_each_class(targets: Vector, groups: Vector) -> Indices:
    """How many groups hold each of the classes that occur, in sorted order."""
    return np.bincount(_holdings(targets, groups).target)


def grouped_folds(targets: Vector, groups: Vector, folds: int, seed: Seed) -> list[tuple[Indices, Indices]]:
    """Stratified k-fold over whole groups, as (train rows, test rows).

    The folds are balanced first in the number of groups that hold each class, and then in images. No fold is empty,
    but a class with fewer groups than folds is absent from some.
    """
    held = _holdings(targets, groups)
    if not 2 <= folds <= len(held.starts):
        raise SplitError(f"cannot make {folds} folds of {len(held.starts)} groups. Use fewer folds, or more patients.")
    random = np.random.default_rng(seed)
    blurred = np.add.reduceat(held.images, held.starts) * random.lognormal(0, SIZE_BLUR, len(held.starts))
    fold_of_group = _dealt(held, blurred, folds, random)
    _place_the_rest(held, blurred, fold_of_group, folds)
    fold_of_row = random.permutation(folds)[fold_of_group][held.group_of_row]
    return [(np.flatnonzero(fold_of_row != fold), np.flatnonzero(fold_of_row == fold)) for fold in range(folds)]


def _dealt(held: _Holdings, sizes: Vector, folds: int, random: np.random.Generator) -> Indices:
    """Folds for the many small groups of a large cohort, in equal numbers of each kind; -1 for the other groups."""
    # A sum of random keys names the set of classes that a group holds.
    keys = random.integers(2**63, size=held.target.max() + 1, dtype=np.uint64)
    _, kind, counts = np.unique(
        np.add.reduceat(keys[held.target], held.starts), return_inverse=True, return_counts=True
    )
    fold_of_group = np.full(len(kind), -1, dtype=np.intp)
    for common in np.flatnonzero(counts // folds > PLACED_WITH_CARE):
        members = np.flatnonzero(kind == common)
        smallest = members[np.argsort(sizes[members])[: (len(members) // folds - PLACED_WITH_CARE) * folds]]
        fold_of_group[smallest] = np.arange(len(smallest)) % folds
    return fold_of_group


def _place_the_rest(held: _Holdings, sizes: Vector, fold_of_group: Indices, folds: int) -> None:
    """Put each remaining group in the fold that has least of its classes."""
    groups_of_class, images_of_class = np.bincount(held.target), np.bincount(held.target, held.images)
    groups_in: Matrix = np.zeros((len(groups_of_class), folds))
    images_in: Matrix = np.zeros_like(groups_in)
    dealt = fold_of_group[held.group] >= 0
    np.add.at(images_in, (held.target[dealt], fold_of_group[held.group[dealt]]), held.images[dealt])
    fold_sizes = images_in.sum(axis=0)
    # Squared shares make a rare class count for more than a common one.
    group_weights = 1 / groups_of_class[held.target] ** 2
    image_weights = held.images / images_of_class[held.target] ** 2
    ends = np.append(held.starts[1:], len(held.group))
    # Groups of several classes go first, so that those of one class can even out what they leave.
    order = np.lexsort((-sizes, held.starts - ends))
    for group in order[fold_of_group[order] < 0]:
        entries = slice(held.starts[group], ends[group])
        classes = held.target[entries]
        costs = fold_sizes, image_weights[entries] @ images_in[classes], group_weights[entries] @ groups_in[classes]
        fold = fold_of_group[group] = np.lexsort(costs)[0]
        groups_in[classes, fold] += 1
        images_in[classes, fold] += held.images[entries]
        fold_sizes[fold] += held.images[entries].sum()


def grouped_holdout(targets: Vector, groups: Vector, test_share: float, seed: Seed) -> tuple[Indices, Indices]:
    """One stratified draw of `test_share` of the groups, as (train rows, test rows).

    A group counts under the rarest class that it holds. Each class with two such groups is on both sides.
    """
    held = _holdings(targets, groups)
    random = np.random.default_rng(seed)
    rarity = np.argsort(np.argsort(np.bincount(held.target), kind="stable"))
    _, stratum, counts = np.unique(
        np.minimum.reduceat(rarity[held.target], held.starts), return_inverse=True, return_counts=True
    )
    fair, total = counts * test_share, round(len(stratum) * test_share)
    least, most = np.minimum(counts - 1, 1), counts - 1
    quotas = np.clip(np.floor(fair).astype(np.intp), least, most)
    luck = random.random(len(counts)) * 1e-6
    while quotas.sum() < total and (quotas < most).any():
        quotas[np.argmax(np.where(quotas < most, fair - quotas + luck, -np.inf))] += 1
    while quotas.sum() > total and (quotas > least).any():
        quotas[np.argmin(np.where(quotas > least, fair - quotas + luck, np.inf))] -= 1
    tested = np.zeros(len(stratum), dtype=bool)
    for index, quota in enumerate(quotas):
        tested[random.choice(np.flatnonzero(stratum == index), quota, replace=False)] = True
    return np.flatnonzero(~tested[held.group_of_row]), np.flatnonzero(tested[held.group_of_row])
