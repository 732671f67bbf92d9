"""What a model says of some images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from histofuse.arrays import Indices, Mask, Matrix, Vector

OK, UNCERTAIN, UNFAMILIAR, UNREADABLE = "ok", "uncertain", "unfamiliar", "unreadable"


@dataclass(frozen=True)
class Answers:
    """An unreadable image has NaN probabilities and a prediction of -1."""

    probabilities: Matrix
    predicted: Indices
    status: Vector  # of strings
    reason: Vector
    own: Matrix | None = None  # the probabilities before neighbours counted, where they may have

    def __len__(self) -> int:
        return len(self.predicted)

    @classmethod
    def joined(cls, parts: Sequence["Answers"]) -> "Answers":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(None if column[0] is None else np.concatenate(column) for column in columns))  # type: ignore[arg-type]

    @classmethod
    def empty(cls, classes: int) -> "Answers":
        return cls(np.empty((0, classes)), np.empty(0, np.intp), np.empty(0, object), np.empty(0, object))

    def take(self, rows: Indices | Mask) -> "Answers":
        return Answers(*(column[rows] for column in vars(self).values() if column is not None))

    @property
    def readable(self) -> Mask:
        return np.asarray(self.status != UNREADABLE)

    @property
    def familiar(self) -> Mask:
        return np.asarray((self.status == OK) | (self.status == UNCERTAIN))

    def mark_uncertain(self, reasons: Vector) -> None:
        """Mark the familiar rows that have a reason."""
        rows = self.familiar & (reasons != "")
        self.status[rows], self.reason[rows] = UNCERTAIN, reasons[rows]

    def mark_unreadable(self, failures: Mapping[int, str]) -> None:
        for row, cause in failures.items():
            self.probabilities[row], self.predicted[row] = np.nan, -1
            self.status[row], self.reason[row] = UNREADABLE, cause

    def columns(self, classes: Sequence[str]) -> dict[str, Vector]:
        """As they stand in a table of predictions."""
        return {
            "predicted": np.array([*classes, ""], dtype=object)[self.predicted],
            **{f"p_{name}": self.probabilities[:, column] for column, name in enumerate(classes)},
            "status": self.status,
            "reason": self.reason,
        } | ({} if self.own is None else {f"own_{name}": self.own[:, column] for column, name in enumerate(classes)})
