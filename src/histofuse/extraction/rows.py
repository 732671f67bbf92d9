"""Some rows of a matrix that may be larger than memory."""

from dataclasses import dataclass

from histofuse.arrays import Indices, Matrix


@dataclass(frozen=True)
class Rows:
    """`matrix[chosen]`, read only when it is indexed."""

    matrix: Matrix
    chosen: Indices

    def __len__(self) -> int:
        return len(self.chosen)

    def __getitem__(self, rows: Indices | slice) -> Matrix:
        return self.matrix[self.chosen[rows]]

    def take(self, rows: Indices) -> "Rows":
        return Rows(self.matrix, self.chosen[rows])
