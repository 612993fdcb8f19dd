"""How long jobs report progress, without depending on a terminal library."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Protocol, TypeVar

T = TypeVar("T")


class Track(Protocol):
    def __call__(self, items: Sequence[T], description: str, /) -> Iterable[T]: ...


def silent(items: Sequence[T], description: str) -> Iterable[T]:
    return items
