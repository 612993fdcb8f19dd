"""From a recording's windows to the one vector that is classified or kept."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from edge_cl.arrays import Floats, decibels, unit
from edge_cl.model.encoder import Window

LOUDNESS_EXPONENT = 0.75
SILENT_DB = -85.0


class ClipSummary(NamedTuple):
    embedding: Floats
    silent: bool


def summarise_clip(windows: Iterable[Window], window_hops: int, backgrounds: Floats) -> ClipSummary:
    """A mean in which loud, whole windows unlike any background count most, so quiet around a sound changes little."""
    total, loudest = np.zeros(backgrounds.shape[1]), 0.0
    for hops, ((embedding, _, _), power) in enumerate(with_window_power(windows, window_hops), 1):
        filled = min(hops / window_hops, 1)
        unlike_background = 1.001 - max(float(backgrounds.dot(embedding).max()), 0)
        total += (power + 1e-16) ** LOUDNESS_EXPONENT * unlike_background * filled * embedding
        loudest = max(loudest, power)
    return ClipSummary(unit(total * 1e12).astype(np.float32), decibels(loudest) < SILENT_DB)


def with_window_power(windows: Iterable[Window], window_hops: int) -> Iterator[tuple[Window, float]]:
    """Each with the mean power of all its hops."""
    powers: deque[float] = deque(maxlen=window_hops)
    for window in windows:
        powers.append(window.power)
        yield window, sum(powers) / window_hops
