"""What the last minute of a stream says about its newest window."""

from __future__ import annotations

from collections import deque
from itertools import islice
from typing import NamedTuple

from edge_cl.arrays import decibels
from edge_cl.learn.summaries import SILENT_DB

MUSIC = "music"
NEWEST_S, EARLIER_S = 1.44, 3.84
CLEAR_RISE_DB, PLAIN_DOUBT = 6.0, 1.2
FAINT_MUSIC, DOUBT_PER_MUSIC = 0.1, 6.0
FLOOR_S, STANDING_OUT_DB = 60.0, 10.0
BEGINNING_DB = 3.0


class Context(NamedTuple):
    stands_out: bool = False  # the level is far above the minute's quietest
    beginning: bool = False  # something began within the last second


class Surroundings:
    """Give each window to `context`, and then to `doubt`."""

    def __init__(self, hop_s: float) -> None:
        newest, self._earlier = max(2, round(NEWEST_S / hop_s)), max(1, round(EARLIER_S / hop_s))
        self._newest_db = deque([SILENT_DB] * newest, newest)
        self._earlier_db = deque([SILENT_DB], self._earlier)
        self._music = deque([0.0] * (self._earlier + newest), self._earlier + newest)
        self._floors: deque[float] = deque(maxlen=round(FLOOR_S / hop_s))

    def context(self, power: float) -> Context:
        self._earlier_db.append(self._newest_db[0])
        self._newest_db.append(decibels(power))
        loudest = max(self._newest_db)
        if min(self._newest_db) > SILENT_DB:  # digital silence is no room, and sets no floor
            self._floors.append(loudest)
        stands_out = bool(self._floors) and loudest > min(self._floors) + STANDING_OUT_DB
        return Context(stands_out, loudest > max(self._newest_db[0], self._earlier_db[-1]) + BEGINNING_DB)

    def doubt(self, music: float) -> float:
        """How much more evidence, in logits, an event needs to start. `music` is the window's similarity to music.

        Most false alarms are a passing moment of something that was already going on, and music above all imitates
        horns, sirens and alarms. What makes the room clearly louder is not doubted.
        """
        self._music.append(music)
        rise = max(self._newest_db) - max(self._earlier_db)
        musical = sum(islice(self._music, self._earlier)) / self._earlier - FAINT_MUSIC
        return min(max(1 - rise / CLEAR_RISE_DB, 0), 1) * (PLAIN_DOUBT + DOUBT_PER_MUSIC * max(musical, 0))
