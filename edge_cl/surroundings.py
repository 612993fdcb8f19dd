"""What the last minute of a stream says about its newest window."""

from __future__ import annotations

from collections import deque
from typing import NamedTuple

from edge_cl.arrays import decibels
from edge_cl.learning.summaries import SILENT_DB

MUSIC = "music"
NEWEST_HOPS, EARLIER_HOPS = 3, 8
CLEAR_RISE_DB, PLAIN_DOUBT = 6.0, 1.2
FAINT_MUSIC, DOUBT_PER_MUSIC = 0.1, 6.0
FLOOR_S, STANDING_OUT_DB = 60.0, 10.0
BEGINNING_DB = 3.0


class Context(NamedTuple):
    stands_out: bool = False  # the level is far above the minute's quietest
    beginning: bool = False  # something began within the last two hops


class Surroundings:
    """Give each window to `context`, and then to `doubt`."""

    def __init__(self, hop_s: float) -> None:
        self._newest_db = deque([SILENT_DB] * NEWEST_HOPS, NEWEST_HOPS)
        self._earlier_db = deque([SILENT_DB], EARLIER_HOPS)
        self._music = deque([0.0] * (EARLIER_HOPS + NEWEST_HOPS), EARLIER_HOPS + NEWEST_HOPS)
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
        musical = sum(list(self._music)[:EARLIER_HOPS]) / EARLIER_HOPS - FAINT_MUSIC
        return min(max(1 - rise / CLEAR_RISE_DB, 0), 1) * (PLAIN_DOUBT + DOUBT_PER_MUSIC * max(musical, 0))
