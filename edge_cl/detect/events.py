"""From scores to events that start and end."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

DEFAULT_THRESHOLD = 0.6  # at a sensitivity of 0.5
RELEASE = 0.3  # a sound is still heard above this share of its threshold
NEAR = 0.75  # from this share of its threshold, a score may soon start an event
QUIET_S = 1.5  # an event ends once its sound has not been heard for this long
SHORTEST_S = 3.0
TAIL_S = 2.0


@dataclass(frozen=True)
class Event:
    type: Literal["start", "end"]
    label: str
    time: float  # seconds into the stream at which this was decided
    score: float  # the probability that the label is right; for an end, the highest of the event
    domain: str | None  # the enrolled place that was last recognised


def raised(threshold: float, logits: float) -> float:
    return 1 / (1 + (1 / threshold - 1) * math.exp(-logits))


@dataclass
class _Ongoing:
    start: Event
    last_heard_s: float
    peak: float


class EventTracker:
    """Each label has its own threshold and its own event, so sounds can overlap."""

    def __init__(self, thresholds: Mapping[str, float]) -> None:
        self.thresholds = thresholds
        self._ongoing: dict[str, _Ongoing] = {}
        self._silenced_until: dict[str, float] = {}

    def push(self, scores: Mapping[str, float], time: float, domain: str | None, doubt: float = 0) -> list[Event]:
        """`doubt` raises the thresholds for starting an event, in logits."""
        events = []
        for label, score in scores.items():
            threshold = self.thresholds.get(label, math.inf)
            if ongoing := self._ongoing.get(label):
                if score >= RELEASE * threshold:
                    ongoing.last_heard_s, ongoing.peak = time, max(ongoing.peak, score)
            elif (
                score >= threshold and score >= raised(threshold, doubt) and time >= self._silenced_until.get(label, 0)
            ):
                events.append(Event("start", label, time, round(score, 3), domain))
                self._ongoing[label] = _Ongoing(events[-1], time, score)
        for label, ongoing in list(self._ongoing.items()):
            if time - ongoing.last_heard_s >= QUIET_S and time - ongoing.start.time >= SHORTEST_S:
                events.append(self._end(label, time))
        return events

    def silence(self, label: str, time: float) -> None:
        """The tail of an ignored sound is less like it than its body was, and must not start what the body did not."""
        self._silenced_until[label] = time + TAIL_S

    def is_calm(self, scores: Mapping[str, float]) -> bool:
        if self._ongoing:
            return False
        return all(score < NEAR * self.thresholds.get(label, math.inf) for label, score in scores.items())

    def finish(self, time: float) -> list[Event]:
        return [self._end(label, time) for label in list(self._ongoing)]

    def _end(self, label: str, time: float) -> Event:
        ongoing = self._ongoing.pop(label)
        return replace(ongoing.start, type="end", time=time, score=round(ongoing.peak, 3))
