"""From scores to events that start and end."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from edge_cl.errors import EdgeError
from edge_cl.learn.records import clean_name

DEFAULT_THRESHOLD = 0.6  # at a sensitivity of 0.5
LOGIT_RANGE = 6.0  # from a sensitivity of 0 to one of 1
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


def thresholds(
    labels: list[str],
    only: Collection[str] | None,
    exclude: Collection[str],
    sensitivity: float,
    sensitivities: Mapping[str, float],
) -> dict[str, float]:
    """The score at which each reported label starts an event."""
    wanted = {_known(name, labels) for name in (labels if only is None else only)}
    wanted -= {_known(name, labels) for name in exclude}
    if not wanted:
        raise EdgeError("every label is excluded, so nothing could be reported")
    own = {_known(name, labels): _threshold(value) for name, value in sensitivities.items()}
    return {label: own.get(label, _threshold(sensitivity)) for label in wanted}


def _threshold(sensitivity: float) -> float:
    if not 0 <= sensitivity <= 1:
        raise EdgeError(f"a sensitivity runs from 0 to 1, not {sensitivity}")
    return _raised(DEFAULT_THRESHOLD, LOGIT_RANGE * (0.5 - sensitivity))


def _raised(threshold: float, logits: float) -> float:
    return 1 / (1 + (1 / threshold - 1) * math.exp(-logits))


def _known(name: str, labels: list[str]) -> str:
    if clean_name(name) in labels:
        return clean_name(name)
    import difflib

    near = [label for label in labels if name.lower() in label.lower()] or difflib.get_close_matches(name, labels, 1)
    hint = f"did you mean '{near[0]}'?" if near else "`edge-cl status` lists them"
    raise EdgeError(f"there is no label '{name}'; {hint}")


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
                score >= threshold and score >= _raised(threshold, doubt) and time >= self._silenced_until.get(label, 0)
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
