"""A cohort with its features: extracted once, for every fold and recipe."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import xxhash

from histofuse.arrays import ROWS_AT_A_TIME, Indices, Matrix
from histofuse.cohort.batches import ids_are_batches
from histofuse.cohort.cohort import Cohort
from histofuse.cohort.duplicates import UNKNOWN, without_conflicts
from histofuse.cohort.groups import linked_groups
from histofuse.cohort.names import counted
from histofuse.dataset.copy_families import copy_families
from histofuse.dataset.records import DataFacts, IdKind
from histofuse.errors import DataError, listing
from histofuse.extraction.blocks import PROFILE, SKETCH, Block, Given
from histofuse.extraction.loop import Extracted, extract, unreadable_error
from histofuse.extraction.options import Compute
from histofuse.extraction.profile import fingerprints, traits
from histofuse.extraction.rows import Rows
from histofuse.images.ref import View

_FEWEST_TO_IDENTIFY = 6  # different values in a row of features: a few counts or flags can be equal by chance
BATCHES = (
    "The ids do not separate people: images are no more alike within an id than across ids. "
    "Give each image its patient, in a table or with --patient-pattern."
)
ONE_IMAGE_AN_ID = "Every id has one image, so this is a split by image. It holds only if no two come from one person."


@dataclass(frozen=True)
class Dataset:
    """The images that can be used. `by_patient` says whether what is held out in fitting is a patient."""

    cohort: Cohort
    compute: Compute
    extracted: dict[str, Rows]  # by block key
    unreadable: list[dict[str, str]]
    conflicts: list[list[str]]  # identical images with different labels
    from_cache: int
    by_patient: bool = True
    ids_are_batches: bool = False

    def __post_init__(self) -> None:
        if self.ids_are_batches:
            object.__setattr__(self, "by_patient", False)

    def fetch_or_extract(self, blocks: Sequence[Block], rows: Indices) -> list[Rows]:
        """Give some rows of each block. One that it lacks, such as a fold's own network, is run on the images now."""
        late = {}
        if missing := [block for block in blocks if block.key not in self.extracted]:
            found = extract([self.cohort.images[row] for row in rows], missing, self.compute)
            if found.failures:
                raise unreadable_error(
                    listed_failures(self.cohort.take(rows), found.failures), len(rows), can_skip=False
                )
            late = {key: Rows(matrix, np.arange(len(rows))) for key, matrix in found.matrices.items()}
        return [late[block.key] if block.key in late else self.extracted[block.key].take(rows) for block in blocks]

    def extract_named(self, blocks: Mapping[str, Block], rows: Indices) -> dict[str, Matrix]:
        """Give the same in memory, under the blocks' names."""
        return {
            name: own[:] for name, own in zip(blocks, self.fetch_or_extract(list(blocks.values()), rows), strict=True)
        }

    @cached_property
    def profiles(self) -> Matrix:
        return self.extracted[PROFILE.key][:]

    @property
    def image_profiles(self) -> Matrix:
        return self.profiles

    @cached_property
    def fingerprints(self) -> Indices:
        if self.cohort.has_pixels:
            return fingerprints(self.profiles)
        (given,) = self.extracted.values()
        return np.array(
            [
                xxhash.xxh3_64_intdigest(row.tobytes()) >> 12 if len(np.unique(row)) >= _FEWEST_TO_IDENTIFY else UNKNOWN
                for row in given[:]
            ]
        )

    @cached_property
    def targets(self) -> Indices:
        return self.cohort.targets

    @cached_property
    def patients(self) -> Indices:
        """A number for each image's patient or, where the ids are not of people, for the image."""
        column = self.cohort.table["path" if self.id_kind in ("none", "batch") else "patient"]
        return np.asarray(pd.factorize(column, sort=True)[0], dtype=np.intp)

    @cached_property
    def copies(self) -> Indices:
        """A number for each image, equal for identical and near copies."""
        return self.families(linked_groups(self.cohort, self.fingerprints, by="image"))

    @cached_property
    def linking_copies(self) -> Indices:
        """As `copies`, but with only the near copies that `groups` needs: one patient's images are not compared."""
        return self.families(self._linked_by(self.fingerprints))

    @cached_property
    def groups(self) -> Indices:
        """What inner folds keep whole: copies and, with `by_patient`, patients."""
        return self._linked_by(self.linking_copies)

    def families(self, groups: Indices) -> Indices:
        """Number the images so that copies are equal, as far as they join `groups`."""
        if not self.cohort.has_pixels:
            return self.fingerprints
        return copy_families(self.profiles, self.extracted[SKETCH.key], groups)

    def _linked_by(self, pictures: Indices) -> Indices:
        if not self.by_patient and not self.cohort.group:
            return linked_groups(self.cohort, pictures, by="image")
        table = self.cohort.table  # a second cohort to test on may lack the ids that the first has
        table = table.assign(patient=table["patient"].where(table["patient"] != "", table["path"]))
        return linked_groups(replace(self.cohort, table=table, has_patients=True), pictures)

    @cached_property
    def id_kind(self) -> IdKind:
        """What the patient ids stand for, as far as the data shows."""
        if not self.cohort.has_patients:
            return "none"
        if self.ids_are_batches:
            return "batch"
        return "image" if self.cohort.table["patient"].is_unique else "patient"

    @property
    def unit(self) -> str:
        """What a row is called."""
        return "slide" if self.cohort.has_bags else "image"

    def doubts_about_ids(self) -> list[str]:
        if self.ids_are_batches:
            return [BATCHES]
        return [ONE_IMAGE_AN_ID] * (self.by_patient and self.id_kind == "image")

    def notes(self) -> list[str]:
        lines = list(self.cohort.notes) + self.doubts_about_ids()
        if self.conflicts:
            left_out = counted(sum(map(len, self.conflicts)), "image")
            groups = listing([" = ".join(paths) for paths in self.conflicts], 3)
            lines.append(f"Left out: {left_out} that are identical but have different labels.\n{groups}")
        if copied := self._joined_by_copies():
            lines.append(copied)
        if self.unreadable:
            lines.append(f"Left out: {counted(len(self.unreadable), 'image')} that could not be read.")
        return lines

    def _joined_by_copies(self) -> str:
        apart, together = (len(np.unique(own)) for own in (self._linked_by(self.fingerprints), self.groups))
        if apart == together:
            return ""
        unit = "patients" if self.by_patient and self.id_kind != "image" else "images"
        return f"Near copies join {apart:,} {unit} into {counted(together, 'group')}. `audit` shows them."

    def facts(self) -> DataFacts:
        cohort = self.cohort
        return {
            "name": cohort.name,
            "layout": cohort.layout,
            "folders": list(cohort.folders),
            "synthetic": cohort.synthetic,
            "images": len(cohort),
            "patients": cohort.table["patient"].nunique() if self.id_kind in ("patient", "image") else None,
            "ids": self.id_kind,
            "unit": self.unit,
            "classes": list(cohort.classes),
            "positive": cohort.classes[1] if len(cohort.classes) == 2 else None,
            "meanings": cohort.meanings,
            "unreadable": self.unreadable,
            "conflicts": self.conflicts,
        }

    def without_conflicts(self) -> Self:
        kept, conflicts = without_conflicts(self.cohort, self.fingerprints)
        if not len(kept):
            raise DataError(f"every image in {self.cohort.name} is also there with another label. Check the labels.")
        return replace(self.take(kept), conflicts=conflicts) if conflicts else self

    def pieces(self, blocks: Sequence[Block], rows: Indices, view: View | None = None) -> Iterator[dict[str, Matrix]]:
        """A few rows at a time, as seen in `view`, under the keys of `blocks`."""
        matrices = self.fetch_or_extract([block.seen_as(view) for block in blocks], rows)
        for start in range(0, len(rows), ROWS_AT_A_TIME):
            yield {block.key: own[start : start + ROWS_AT_A_TIME] for block, own in zip(blocks, matrices, strict=True)}

    def take(self, rows: Indices) -> Self:
        extracted = {key: matrix.take(rows) for key, matrix in self.extracted.items()}
        return replace(self, cohort=self.cohort.take(rows), extracted=extracted)


def extract_dataset(cohort: Cohort, blocks: Iterable[Block], compute: Compute, keep_conflicts: bool = False) -> Dataset:
    blocks = [PROFILE, SKETCH, *blocks] if cohort.has_pixels else list(blocks)
    given = {block.key: cohort.features for block in blocks if isinstance(block.extractor, Given)}
    found = Extracted({}, {}, len(cohort), 0)
    if cohort.has_pixels:
        found = extract(cohort.images, [block for block in blocks if block.key not in given], compute)
    unreadable = listed_failures(cohort, found.failures)
    if unreadable and (not compute.skip_unreadable or len(unreadable) == len(cohort)):
        raise unreadable_error(unreadable, len(cohort))
    everything = np.arange(len(cohort))
    extracted = {
        key: Rows(matrix, everything) for key, matrix in (found.matrices | given).items() if matrix is not None
    }
    dataset = Dataset(cohort, compute, extracted, unreadable, [], found.from_cache)
    if found.failures:
        dataset = dataset.take(np.delete(everything, list(found.failures)))
    dataset = dataset if keep_conflicts else dataset.without_conflicts()
    return replace(
        dataset, ids_are_batches=cohort.has_pixels and ids_are_batches(dataset.cohort, traits(dataset.profiles))
    )


def listed_failures(cohort: Cohort, failures: Mapping[int, str]) -> list[dict[str, str]]:
    paths, origins = cohort.table["path"], cohort.table["origin"]
    return [{"origin": origins[row], "path": paths[row], "reason": why} for row, why in sorted(failures.items())]
