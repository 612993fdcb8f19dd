"""Semantic drift compensation (LeJEPa, eq. 7-11)."""

from __future__ import annotations

import numpy as np

from edge_cl.arrays import Floats, unit


def compensate(prototypes: Floats, old: Floats, new: Floats) -> Floats:
    """Move each prototype as the anchors near it moved from `old` to `new`. All are unit vectors, one per row."""
    variance = max(float(old.var(0).sum()), 1e-6)  # the total: per dimension, the weights would be one-hot
    log_weights = (prototypes @ old.T - 1) / variance  # -|p - f|^2 / 2 sigma^2
    weights = np.exp(log_weights - log_weights.max(1, keepdims=True))
    return unit(prototypes + weights / weights.sum(1, keepdims=True) @ (new - old))
