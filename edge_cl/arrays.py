"""The array type used throughout, and two sums on it."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np

Floats: TypeAlias = "np.ndarray[Any, np.dtype[Any]]"


def unit(vectors: Floats) -> Floats:
    """Scale the last axis to length one. A zero vector stays zero."""
    scaled: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
    return scaled


def decibels(power: float) -> float:
    """A mean square as dBFS; digital silence reads -120."""
    return 10 * math.log10(max(power, 1e-12))
