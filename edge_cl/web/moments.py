"""Recent events and loud unrecognised sounds, with the embeddings to learn from them. They never leave memory."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count

from edge_cl.arrays import decibels
from edge_cl.detect.events import Event
from edge_cl.learn.examples import Example, example_of
from edge_cl.model.encoder import Window
from edge_cl.model.model import Model

MOST_MOMENTS = 100
LONGEST_S = 6.0  # of a sound's windows that are kept
LOUD_DB, RISE_DB, QUIETEST_DB = 12.0, 6.0, -75.0  # over the room; over the last second; in dBFS
ROOM_WINDOWS = 64
ONSET_S = 2.5  # an event is about the last loud onset, if that was no longer ago


@dataclass
class Moment:
    number: int
    model: Model
    windows: list[Window]
    label: str | None = None  # of its event
    score: float = 0.0
    learned: str = ""  # what the user made of it
    when: datetime = field(default_factory=lambda: datetime.now().astimezone())

    def example(self) -> Example:
        return example_of(self.windows.copy(), self.model)


@dataclass
class _Take:
    """The windows of one sound, which its moments share."""

    began_s: float
    loud_s: float
    loud_db: float
    windows: list[Window] = field(default_factory=list)
    reported: bool = False


class Moments:
    def __init__(self) -> None:
        self.recent: deque[Moment] = deque(maxlen=MOST_MOMENTS)
        self._levels: deque[float] = deque(maxlen=ROOM_WINDOWS)
        self._numbers, self._ongoing = count(1), set[str]()
        self._take: _Take | None = None

    def push(self, time: float, window: Window, events: list[Event], model: Model) -> None:
        """`events` are those that this window decided."""
        level, levels, take = decibels(window.power), self._levels, self._take
        rises = len(levels) > 1 and level >= max(min(levels[-1], levels[-2]) + RISE_DB, QUIETEST_DB)
        if not take and rises and level >= min(levels) + LOUD_DB:
            take = _Take(time, time, min(levels) + LOUD_DB, reported=bool(self._ongoing))
        levels.append(level)
        for event in self.note(events):
            if not take or time - take.began_s > ONSET_S:
                take = _Take(time, time, level - RISE_DB)
            take.reported = True
            self.recent.append(Moment(next(self._numbers), model, take.windows, event.label, event.score))
        if take:
            take.windows.append(window)
            take.loud_s = time if level >= take.loud_db else take.loud_s
            if time - take.began_s >= LONGEST_S or time - take.loud_s >= (model.bundle.window_hops - 0.5) * model.hop_s:
                if not take.reported:
                    self.recent.append(Moment(next(self._numbers), model, take.windows))
                take = None
        self._take = take

    def note(self, events: list[Event]) -> list[Event]:
        """Notes which events go on, and gives the starts."""
        for event in events:
            (self._ongoing.add if event.type == "start" else self._ongoing.discard)(event.label)
        return [event for event in events if event.type == "start"]
