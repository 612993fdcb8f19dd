"""Fits the probabilities that the device reports, to the outcomes on the run's validation clips."""

from __future__ import annotations

import numpy as np
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from edge_cl.arrays import Floats
from edge_cl.errors import EdgeError
from edge_cl.model.calibration import Calibration

LEAST_OF_EACH = 3


def calibrate(outcomes: dict[str, Tensor]) -> Calibration:
    """With no two groups of any label to compare, the likeness is one, and taught sounds get no gain."""
    likeness = float(outcomes["likeness"].mean().nan_to_num(1).clamp(0.05, 1))
    clip, leading, second = (_weights(outcomes[kind].double().numpy()) for kind in ("clip", "leading", "second"))
    return Calibration(clip, leading, second, round(likeness, 4))


def _weights(rows: Floats) -> list[float]:
    """With hardly any hits or misses, a slope would be a guess: the probability is then the share of hits."""
    if not len(rows):
        raise EdgeError("the model took every validation clip for background noise; train it for more epochs")
    evidence, right = rows[:, :-1], rows[:, -1]
    hits, misses = right.sum(), len(right) - right.sum()
    if min(hits, misses) < LEAST_OF_EACH:
        weights = [*np.zeros(evidence.shape[1]), np.log((hits + 1) / (misses + 1))]
    else:
        fit = LogisticRegression(C=100, max_iter=1000).fit(evidence, right)
        weights = [*fit.coef_[0], fit.intercept_[0]]
    return [round(float(weight), 4) for weight in weights]
