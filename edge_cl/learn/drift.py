"""Semantic drift compensation (LeJEPa, eq. 7-11)."""

from __future__ import annotations

import numpy as np

from edge_cl.arrays import Floats, unit


def compensate(prototypes: Floats, old: Floats, new: Floats, reach: float = 1.0) -> Floats:
    """Move each prototype as the anchors near it moved from `old` to `new`. All have one vector per row.

    Sigma squared is `reach` times the anchors' total variance: per dimension, the weights would be one-hot.
    """
    directions = unit(old)
    variance = reach * max(float(directions.var(0).sum()), 1e-6)
    log_weights = (prototypes @ directions.T - 1) / variance  # -|p - f|^2 / 2 sigma^2
    weights = np.exp(log_weights - log_weights.max(1, keepdims=True))
    return unit(prototypes + weights / weights.sum(1, keepdims=True) @ (new - old))
