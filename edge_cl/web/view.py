"""What the page shows of the stream. The listening thread writes it, and the server's threads only read."""

from __future__ import annotations

import time
from collections import deque
from itertools import count
from typing import Any

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.detect.listener import Setup
from edge_cl.model.frontend import MelSettings, band_powers, tables
from edge_cl.outputs import Output, Update
from edge_cl.web.moments import Moment, Moments

WATCHED_S = 3.0  # after a browser's last request, the spectrogram is still drawn
COLUMN_S, BANDS, MOST_COLUMNS = 0.08, 48, 200  # too coarse in time to carry words
DECIBELS = (-100, -20)


class View(Output):
    def __init__(self) -> None:
        self._moments = Moments()
        self._columns: deque[tuple[int, list[int]]] = deque(maxlen=MOST_COLUMNS)
        self._numbers, self._rest, self._watched_until = count(1), np.zeros(0, np.float32), 0.0
        self._setup: Setup | None = None
        self._revision = 0  # of what has been learned
        self._now: dict[str, Any] = {"trouble": "no audio has arrived yet", "scores": {}, "revision": 0}

    def show(self, update: Update) -> None:
        listener = update.listener
        if listener.setup is not self._setup:
            if self._setup and self._setup.model is not listener.setup.model:
                self._moments = Moments()
            self._setup, self._revision = listener.setup, self._revision + 1
        self._moments.push(listener, update.events)
        self._now = {
            "device": update.device,
            "trouble": update.trouble,
            "warnings": update.warnings,
            "dropped_s": update.dropped_s,
            "level_db": listener.level_db,
            "scores": listener.scores,
            "revision": self._revision,
        }
        if time.monotonic() < self._watched_until:
            self._draw(update.audio, listener.setup.model.sample_rate)

    def snapshot(self, after_column: int) -> dict[str, Any]:
        self._watched_until = time.monotonic() + WATCHED_S
        moments = [
            {"number": m.number, "when": m.when.isoformat(), "label": m.label, "score": m.score, "learned": m.learned}
            for m in reversed(self._moments.recent.copy())
        ]
        columns = self._columns.copy()
        newest = columns[-1][0] if columns else 0
        fresh = [column for number, column in columns if number > after_column]
        return self._now | {"moments": moments, "columns": fresh, "last_column": newest}

    def moment(self, number: int) -> Moment | None:
        return next((moment for moment in self._moments.recent.copy() if moment.number == number), None)

    def _draw(self, audio: Floats, sample_rate: int) -> None:
        size = round(COLUMN_S * sample_rate)
        joined, mel = (
            np.concatenate([self._rest, audio]),
            MelSettings(sample_rate, size, size, BANDS, 50, sample_rate / 2),
        )
        frames, self._rest = np.split(joined, [len(joined) - len(joined) % size])
        taper, filters = tables(mel)
        decibels = 10 * np.log10(band_powers(frames.reshape(-1, size)[-MOST_COLUMNS:] * taper, filters) + mel.floor)
        for column in np.interp(decibels, DECIBELS, (0, 99)).astype(int).tolist():
            self._columns.append((next(self._numbers), column))
