"""Lets the model rest while a room goes on sounding exactly as it did when the model found nothing in it."""

from __future__ import annotations

from collections import deque

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.model.encoder import HOPS_AT_ONCE
from edge_cl.model.frontend import MelSettings, band_powers

CALM_HOPS = 2 * HOPS_AT_ONCE
FRAME_S, BANDS = 0.032, 32
EDGE_SHARE = 0.12  # of a frame, at each end. The frames do not overlap, so the taper must hide little
MEAN_MARGIN, PEAK_MARGIN = 1.6, 2.2  # in power, beyond all that the calm hops showed
STEADY_RANGE = 6.0  # a band whose mean moved by more is not a room's steady noise


class QuietGate:
    """It closes only after every HOPS_AT_ONCE-th hop that was heard, so the size of the blocks does not matter."""

    def __init__(self, sample_rate: int, hop_samples: int) -> None:
        self._size = hop_samples // max(1, round(hop_samples / sample_rate / FRAME_S))
        mel = MelSettings(sample_rate, self._size, self._size, BANDS, 50, sample_rate / 2)
        edge = np.minimum(np.arange(self._size) + 0.5, self._size - 0.5 - np.arange(self._size)) / self._size
        self._taper = np.sin(np.pi / 2 * np.minimum(edge / EDGE_SHARE, 1), dtype=np.float32) ** 2
        self._filters, self._floor = mel.filters(), np.float32(mel.floor)
        self._calm: deque[Floats] = deque(maxlen=CALM_HOPS)
        self.open()

    def open(self) -> None:
        self._calm.clear()
        self._limits: tuple[Floats, Floats] | None = None
        self.hops_to_hear = HOPS_AT_ONCE  # before it may close

    def blocks(self, hop: Floats) -> bool:
        """Any band that grows louder or quieter opens it."""
        if self._limits is None:
            return False
        levels = self._levels(hop)
        if ((levels < self._limits[0]) | (levels > self._limits[1])).any():
            self.open()
        return self._limits is not None

    def note(self, hop: Floats, calm: bool) -> None:
        """A hop that the model heard. It is `calm` if no event is going on or near."""
        if calm:
            self._calm.append(hop)
        else:
            self._calm.clear()
        self.hops_to_hear = self.hops_to_hear - 1 or HOPS_AT_ONCE
        if self.hops_to_hear == HOPS_AT_ONCE and len(self._calm) == CALM_HOPS:
            levels = np.stack([self._levels(one) for one in self._calm])
            least, most = levels.min(0), levels.max(0)
            if (most[:BANDS] <= STEADY_RANGE * least[:BANDS]).all():
                margins = np.repeat(np.array([MEAN_MARGIN, PEAK_MARGIN], np.float32), BANDS)
                self._limits = least / margins, most * margins

    def _levels(self, hop: Floats) -> Floats:
        """Each band's total power, and then that of its loudest frame."""
        frames = hop[: len(hop) - len(hop) % self._size].reshape(-1, self._size)
        powers = band_powers(frames * self._taper, self._filters)
        levels: Floats = np.concatenate([np.add.reduce(powers), np.maximum.reduce(powers)]) + self._floor
        return levels
