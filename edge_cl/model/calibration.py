"""What `export` measured on validation data, to turn cosines into probabilities."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Calibration:
    """Logistic weights, the intercept last. All classes share them, so they hold for taught sounds too."""

    clip: list[float]  # a clip's best class
    leading: list[float]  # a window's best class
    second: list[float]  # the best class once the leading one is explained away
    likeness: float  # the mean cosine between two clips of one class


def probability(weights: Sequence[float], evidence: Sequence[float]) -> float:
    logit = weights[-1]
    for weight, value in zip(weights, evidence, strict=False):
        logit += weight * value
    return 0.5 + 0.5 * math.tanh(logit / 2)
