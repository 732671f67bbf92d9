"""A hook by which the program that owns the process may tune its memory allocator while a network trains."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar

while_training: ContextVar[Callable[[], AbstractContextManager[object]]] = ContextVar(
    "while_training", default=nullcontext
)
