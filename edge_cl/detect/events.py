"""From scores to events that start and end."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from edge_cl.detect.segmenter import GAP_S

RELEASE = 0.3  # a sound is still heard above this share of its threshold


@dataclass(frozen=True)
class Event:
    type: Literal["start", "end"]
    label: str
    time: float  # seconds into the stream at which this was decided
    score: float  # the probability that the label is right; for an end, the highest of the event
    domain: str | None  # the enrolled place that was last recognised
    onset: float = 0.0  # seconds into the stream at which the sound began
    duration: float = 0.0  # how long it lasted; for a start, so far


@dataclass
class _Ongoing:
    start: Event
    last_heard_s: float
    peak: float


class EventTracker:
    """Each label has its own threshold and its own event, so sounds can overlap."""

    def __init__(self, thresholds: Mapping[str, float], timed: Callable[[Event, float], Event] | None = None) -> None:
        """`timed` gives an event its onset and duration, knowing when its label was last heard."""
        self.thresholds, self._timed = thresholds, timed or (lambda event, _: event)
        self._ongoing: dict[str, _Ongoing] = {}

    def push(self, scores: Mapping[str, float], time: float, domain: str | None) -> list[Event]:
        events = []
        for label, score in scores.items():
            threshold = self.thresholds.get(label, math.inf)
            if ongoing := self._ongoing.get(label):
                if score >= RELEASE * threshold:
                    ongoing.last_heard_s, ongoing.peak = time, max(ongoing.peak, score)
            elif score >= threshold:
                events.append(self._timed(Event("start", label, time, round(score, 3), domain), time))
                self._ongoing[label] = _Ongoing(events[-1], time, score)
        for label, ongoing in list(self._ongoing.items()):
            # A sound is often surest at its beginning and again at its end, so an event lasts two gaps at least.
            if time - ongoing.last_heard_s >= GAP_S and time - ongoing.start.time >= 2 * GAP_S:
                events.append(self._end(label, time))
        return events

    def is_calm(self, scores: Mapping[str, float]) -> bool:
        if self._ongoing:
            return False
        return all(score < RELEASE * self.thresholds.get(label, math.inf) for label, score in scores.items())

    def finish(self, time: float) -> list[Event]:
        return [self._end(label, time) for label in list(self._ongoing)]

    def _end(self, label: str, time: float) -> Event:
        ongoing = self._ongoing.pop(label)
        end = replace(ongoing.start, type="end", time=time, score=round(ongoing.peak, 3))
        return self._timed(end, ongoing.last_heard_s)
