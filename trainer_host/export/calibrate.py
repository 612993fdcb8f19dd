"""Fits the probabilities that the device reports, to the outcomes on the run's validation clips."""

from __future__ import annotations

import numpy as np
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from edge_cl.arrays import Floats
from edge_cl.errors import EdgeError
from edge_cl.model.calibration import Calibration


def calibrate(outcomes: dict[str, Tensor]) -> Calibration:
    """With no two groups of any label to compare, the likeness is one, and taught sounds get no gain."""
    likeness = float(outcomes["likeness"].mean().nan_to_num(1).clamp(0.05, 1))
    clip, leading, second = (_weights(outcomes[kind].double().numpy()) for kind in ("clip", "leading", "second"))
    return Calibration(clip, leading, second, round(likeness, 4))


def _weights(rows: Floats) -> list[float]:
    """One imagined hit and one miss keep the fit finite where a model is always right."""
    if not len(rows):
        raise EdgeError("the model took every validation clip for background noise; train it for more epochs")
    evidence = np.vstack([rows, rows.mean(0), rows.mean(0)])[:, :-1]
    fit = LogisticRegression(C=100, max_iter=1000).fit(evidence, [*rows[:, -1], 1, 0])
    return [round(float(weight), 4) for weight in (*fit.coef_[0], fit.intercept_[0])]
