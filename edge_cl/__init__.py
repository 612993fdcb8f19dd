"""Recognise sounds on a small device, and keep learning without storing audio."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from edge_cl.detect.events import Event
    from edge_cl.errors import EdgeError
    from edge_cl.learn.lessons import Lesson
    from edge_cl.recognizer import Guess, Recognizer

__all__ = ["EdgeError", "Event", "Guess", "Lesson", "Recognizer"]


def __getattr__(name: str) -> object:
    """Imported on first use, so that the command line can limit NumPy's threads before NumPy loads."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("edge_cl.recognizer"), name)
