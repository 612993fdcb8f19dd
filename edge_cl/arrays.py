"""The array type used throughout, and the small sums that go with it."""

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


def sigmoid(log_odds: float) -> float:
    return 0.5 + 0.5 * math.tanh(log_odds / 2)


def logit(probability: float) -> float:
    return math.log(probability / (1 - probability))
