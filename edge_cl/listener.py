"""One stream's whole pipeline, from blocks of audio to events. It does no I/O."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from edge_cl.arrays import Floats, decibels
from edge_cl.errors import EdgeError
from edge_cl.events import Event, EventTracker
from edge_cl.learning.bank import Bank
from edge_cl.model.encoder import Window
from edge_cl.model.model import Model
from edge_cl.scoring import window_candidates
from edge_cl.surroundings import MUSIC, Surroundings


class Setup(NamedTuple):
    model: Model
    bank: Bank
    thresholds: Mapping[str, float]


class Listener:
    def __init__(self, setup: Setup, news: Callable[[], Setup | None]) -> None:
        """`news` is asked before each block, and gives a setup only when that has changed."""
        self._news, self._model, self._encoder = news, setup.model, setup.model.encoder()
        self._surroundings, self._tracker = Surroundings(setup.model.hop_s), EventTracker({})
        self._earlier_samples = 0  # those that an earlier model heard
        self._power = 0.0
        self.time = 0.0  # of the latest decision
        self.scores: dict[str, float] = {}  # the latest best guesses
        self._adopt(setup)

    @property
    def level_db(self) -> float:
        return decibels(self._power)

    def push(self, audio: Floats) -> list[Event]:
        """`audio` is mono float32 at the model's rate, of any length."""
        if setup := self._news():
            self._adopt(setup)
        return [event for window in self._encoder.push(audio) for event in self._decide(window)]

    def finish(self) -> list[Event]:
        """Hear what is left, and end every event."""
        events = [event for window in self._encoder.finish() for event in self._decide(window)]
        return events + self._tracker.finish(self.time)

    def _adopt(self, setup: Setup) -> None:
        if setup.model is not self._model:
            if setup.model.sample_rate != self._model.sample_rate:
                raise EdgeError("the state moved to a model with another sample rate; start listening again")
            self._earlier_samples += self._encoder.num_samples
            self._model, self._encoder = setup.model, setup.model.encoder()
        self._bank, self._tracker.thresholds = setup.bank, setup.thresholds
        self._music = setup.bank.labels.index(MUSIC) if MUSIC in setup.bank.labels else None
        self._domain: str | None = None

    def _decide(self, window: Window) -> list[Event]:
        self.time = round((self._earlier_samples + window.end_sample) / self._model.sample_rate, 3)
        self._power = window.power
        candidates = window_candidates(self._bank, window.embedding, self._surroundings.context(window.power))
        self._domain = candidates.domain or self._domain
        self.scores = candidates.scores(self._bank, self._model.bundle.calibration)
        music = 0.0 if self._music is None else candidates.similarities.item(self._music)
        doubt = self._surroundings.doubt(music)
        return self._tracker.push(self.scores, self.time, self._domain, doubt)
