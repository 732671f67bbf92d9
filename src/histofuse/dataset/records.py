"""What is recorded of a data set beside any result."""

from typing import Literal, TypedDict

IdKind = Literal["patient", "image", "batch", "none"]


class DataFacts(TypedDict):
    name: str
    layout: str
    folders: list[str]  # that the paths count from
    synthetic: bool
    images: int  # or bags
    patients: int | None
    ids: IdKind
    unit: str
    classes: list[str]
    positive: str | None
    meanings: dict[str, str]
    unreadable: list[dict[str, str]]
    conflicts: list[list[str]]
