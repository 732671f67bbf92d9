"""What a caller may pass. Other libraries' classes are described by what they can do, so that none is imported."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Protocol, runtime_checkable


@runtime_checkable
class DataFrame(Protocol):
    """A pandas DataFrame."""

    @property
    def columns(self) -> Any: ...

    @property
    def iloc(self) -> Any: ...


@runtime_checkable
class Array(Protocol):
    """A NumPy array, or what can become one."""

    def __array__(self) -> Any: ...


@runtime_checkable
class Classifier(Protocol):
    """A scikit-learn classifier or pipeline."""

    def fit(self, *arguments: Any, **keywords: Any) -> Any: ...

    def get_params(self, deep: bool = True) -> Any: ...


Location = str | Path
Table = Location | DataFrame
Images = Location | DataFrame | Array | Iterable[Location | Array]
