"""What every result can do in a notebook."""

from abc import ABC, abstractmethod
from dataclasses import fields
from typing import TYPE_CHECKING, Any, TypeVar

from histofuse.reports.overviews import Overview

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Displayed(ABC):
    """A result with a table for notebooks, and a plot."""

    @abstractmethod
    def overview(self) -> Overview:
        """Sum it up in a few lines and tables of text."""

    @abstractmethod
    def plot(self) -> "Figure":
        """Draw it on a new Matplotlib figure, which pyplot does not hold."""

    def _repr_html_(self) -> str:
        from histofuse.reports.pages import render

        return render("overview", overview=self.overview())


Public = TypeVar("Public", bound=Displayed)


def as_public(kind: type[Public], record: Any) -> Public:
    """Give a lower layer's record the methods of its public subclass."""
    return kind(**{field.name: getattr(record, field.name) for field in fields(record)})
