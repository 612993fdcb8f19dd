"""Lets the model rest while a room goes on sounding exactly as it did when the model found nothing in it."""

from __future__ import annotations

from collections import deque

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.model.encoder import HOPS_AT_ONCE

CALM_HOPS = 2 * HOPS_AT_ONCE
MARGIN = 1.6  # in power, beyond all that the calm hops showed
STEADY_RANGE = 6.0  # a band whose mean moved by more is not a room's steady noise


class QuietGate:
    """It closes only after every HOPS_AT_ONCE-th hop that was heard, so the size of the blocks does not matter.

    `levels` are the segmenter's: a hop's band powers, [frames, bands].
    """

    def __init__(self) -> None:
        self._calm: deque[Floats] = deque(maxlen=CALM_HOPS)
        self.open()

    def open(self) -> None:
        self._calm.clear()
        self._limits: tuple[Floats, Floats] | None = None
        self.hops_to_hear = HOPS_AT_ONCE  # before it may close

    def blocks(self, levels: Floats) -> bool:
        """Any band that grows louder or quieter opens it."""
        if self._limits is not None:
            own = _sums_and_peaks(levels)
            if ((own < self._limits[0]) | (own > self._limits[1])).any():
                self.open()
        return self._limits is not None

    def note(self, levels: Floats, calm: bool) -> None:
        """A hop that the model heard. It is `calm` if no event is going on or near."""
        if calm:
            self._calm.append(levels)
        else:
            self._calm.clear()
        self.hops_to_hear = self.hops_to_hear - 1 or HOPS_AT_ONCE
        if self.hops_to_hear == HOPS_AT_ONCE and len(self._calm) == CALM_HOPS:
            seen = _sums_and_peaks(np.stack(self._calm, 1))
            least, most = seen.min(1), seen.max(1)
            if (most[0] <= STEADY_RANGE * least[0]).all():
                self._limits = least / MARGIN, most * MARGIN


def _sums_and_peaks(levels: Floats) -> Floats:
    return np.array([np.add.reduce(levels), np.maximum.reduce(levels)])
