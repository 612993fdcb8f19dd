"""One stream's whole pipeline, from blocks of audio to events. It does no I/O."""

from __future__ import annotations

from collections.abc import Mapping

from edge_cl.arrays import Floats, decibels
from edge_cl.events import Event, EventTracker
from edge_cl.learning.bank import Bank
from edge_cl.model.bundle import Bundle
from edge_cl.model.calibration import probability
from edge_cl.model.encoder import Encoder, Window
from edge_cl.scoring import window_candidates


class Listener:
    def __init__(self, bundle: Bundle, encoder: Encoder, bank: Bank, thresholds: Mapping[str, float]) -> None:
        self._encoder, self._bank = encoder, bank
        self._sample_rate = bundle.mel.sample_rate
        self._weights = (bundle.calibration.leading, bundle.calibration.second)
        self._domain: str | None = None
        self._tracker = EventTracker(thresholds)
        self._power = 0.0
        self.time = 0.0  # of the latest decision
        self.scores: dict[str, float] = {}  # the latest best guesses

    @property
    def level_db(self) -> float:
        return decibels(self._power)

    def push(self, audio: Floats) -> list[Event]:
        """`audio` is mono float32 at the model's rate, of any length."""
        return [event for window in self._encoder.push(audio) for event in self._decide(window)]

    def finish(self) -> list[Event]:
        """Hear what is left, and end every event."""
        events = [event for window in self._encoder.finish() for event in self._decide(window)]
        return events + self._tracker.finish(self.time)

    def _decide(self, window: Window) -> list[Event]:
        self.time, self._power = round(window.end_sample / self._sample_rate, 3), window.power
        leading, second, domain = window_candidates(self._bank, window.embedding)
        self._domain = domain or self._domain
        self.scores = {
            self._bank.labels[candidate.number]: probability(weights, candidate.evidence)
            for weights, candidate in zip(self._weights, (leading, second), strict=True)
            if candidate.number != self._bank.background
        }
        return self._tracker.push(self.scores, self.time, self._domain)
