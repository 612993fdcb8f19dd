"""What the last minute of a stream says about its newest window."""

from __future__ import annotations

from collections import deque

from edge_cl.arrays import decibels
from edge_cl.learning.summaries import SILENT_DB

MUSIC = "music"
NEWEST_HOPS, EARLIER_HOPS = 3, 8
CLEAR_RISE_DB, DOUBT_PER_DB = 6.0, 0.2
FAINT_MUSIC, DOUBT_PER_MUSIC = 0.1, 6.0
FLOOR_S, STANDING_OUT_DB = 60.0, 10.0


class Surroundings:
    def __init__(self, hop_s: float) -> None:
        self._newest: deque[tuple[float, float]] = deque(maxlen=NEWEST_HOPS)
        self._earlier_db: deque[float] = deque([SILENT_DB], EARLIER_HOPS)
        self._earlier_music: deque[float] = deque([0.0] * EARLIER_HOPS, EARLIER_HOPS)
        self._floors: deque[float] = deque(maxlen=round(FLOOR_S / hop_s))

    def stands_out(self, power: float) -> bool:
        """Whether the level is far above the minute's quietest. Digital silence is no room, and sets no floor."""
        levels = [decibels(power), *(level for level, _ in self._newest)]
        if min(levels) > SILENT_DB and len(levels) > NEWEST_HOPS:
            self._floors.append(max(levels))
        return bool(self._floors) and max(levels) > min(self._floors) + STANDING_OUT_DB

    def doubt(self, power: float, music: float) -> float:
        """How much more evidence, in logits, an event needs to start. `music` is the window's similarity to music.

        Most false alarms are a passing moment of something that was already going on, and music above all imitates
        horns, sirens and alarms. A real event usually makes the room louder.
        """
        if len(self._newest) == NEWEST_HOPS:
            self._earlier_db.append(self._newest[0][0])
            self._earlier_music.append(self._newest[0][1])
        self._newest.append((decibels(power), music))
        rise = max(self._newest)[0] - max(self._earlier_db)
        musical = sum(self._earlier_music) / EARLIER_HOPS - FAINT_MUSIC
        return DOUBT_PER_DB * min(max(CLEAR_RISE_DB - rise, 0), CLEAR_RISE_DB) + DOUBT_PER_MUSIC * max(musical, 0)
