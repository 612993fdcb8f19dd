"""What every picture shares."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from matplotlib import rc_context


@contextmanager
def plain_text() -> Iterator[None]:
    """A label is text, in whatever script: no formula, and no warning for each missing glyph."""
    with rc_context({"text.parse_math": False}), warnings.catch_warnings(action="ignore"):
        yield
