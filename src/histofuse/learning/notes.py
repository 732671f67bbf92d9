"""What a learner reports of its fit."""

from typing import TypedDict


class FitNotes(TypedDict, total=False):
    solver: str  # of an SVM
    history: list[dict[str, float | None]]  # of a network: its losses after each epoch
    best_epoch: int
    pooling: str  # of a bag learner
    top_share: float
    inner_auc: dict[str, float | None]  # of each pooling that was tried
