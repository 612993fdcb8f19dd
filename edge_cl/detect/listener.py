"""One stream's whole pipeline, from blocks of audio to events. It does no I/O."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Mapping
from typing import NamedTuple

from edge_cl.arrays import Floats, decibels
from edge_cl.detect.bank import Bank
from edge_cl.detect.events import Event, EventTracker
from edge_cl.detect.quiet import QuietGate
from edge_cl.detect.scoring import window_candidates
from edge_cl.detect.surroundings import MUSIC, Surroundings
from edge_cl.errors import EdgeError
from edge_cl.model.encoder import Window
from edge_cl.model.model import Model

RECENT_WINDOWS = 64


class Setup(NamedTuple):
    model: Model
    bank: Bank
    thresholds: Mapping[str, float]
    warnings: tuple[str, ...] = ()

    @property
    def reported(self) -> list[str]:
        return [label for label in self.bank.labels if label in self.thresholds]


class Listener:
    def __init__(self, setup: Setup, news: Callable[[], Setup | None]) -> None:
        """`news` is asked before each block, and gives a setup only when that has changed."""
        self._news, self._tracker = news, EventTracker({})
        self._earlier_samples = 0  # those that an earlier model heard
        self._power = 0.0
        self.time = 0.0  # of the latest decision
        self.scores: dict[str, float] = {}  # the latest best guesses
        self.setup = setup
        self._begin(setup.model)
        self._adopt(setup)

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.setup.warnings

    @property
    def level_db(self) -> float:
        return decibels(self._power)

    def push(self, audio: Floats) -> list[Event]:
        """`audio` is mono float32 at the model's rate, of any length."""
        if setup := self._news():
            self._adopt(setup)
        hops, events, gate = self._encoder.hops(audio), [], self._gate
        while len(hops):
            if gate.blocks(hops[0]):
                self._advance(*self._encoder.skip(hops[0]))
                self._surroundings.context(self._power)
                hops = hops[1:]
                continue
            some, hops = hops[: gate.hops_to_hear], hops[gate.hops_to_hear :]
            for hop, window in zip(some, self._encoder.hear(some), strict=True):
                events += self._decide(window)
                gate.note(hop, self._tracker.is_calm(self.scores))
        return events

    def finish(self) -> list[Event]:
        """Hear what is left, and end every event."""
        return [event for window in self._encoder.finish() for event in self._decide(window)] + self.interrupt()

    def interrupt(self) -> list[Event]:
        """End every event, as when the audio stops for a while."""
        self.scores, self._power = {}, 0.0
        return self._tracker.finish(self.time)

    def _begin(self, model: Model) -> None:
        self._encoder, self._surroundings = model.encoder(), Surroundings(model.hop_s)
        self._gate, self._rate = QuietGate(model.sample_rate, model.bundle.hop_samples), model.sample_rate
        self.recent: deque[tuple[float, Window]] = deque(maxlen=RECENT_WINDOWS)  # by time; never leaves memory

    def _adopt(self, setup: Setup) -> None:
        if setup.model is not self.setup.model:
            if setup.model.sample_rate != self._rate:
                raise EdgeError("the state moved to a model with another sample rate; start listening again")
            self._earlier_samples += self._encoder.num_samples
            self._begin(setup.model)
        self.setup, self._tracker.thresholds = setup, setup.thresholds
        self._music = setup.bank.labels.index(MUSIC) if MUSIC in setup.bank.labels else None
        self._domain: str | None = None
        self._gate.open()

    def _advance(self, end_sample: int, power: float) -> None:
        self.time, self._power = round((self._earlier_samples + end_sample) / self._rate, 3), power

    def _decide(self, window: Window) -> list[Event]:
        model, bank, *_ = self.setup
        self._advance(window.end_sample, window.power)
        self.recent.append((self.time, window))
        candidates = window_candidates(bank, window.embedding, self._surroundings.context(window.power))
        self._domain = candidates.domain or self._domain
        self.scores = candidates.scores(bank, model.bundle.calibration)
        if candidates.silenced:
            self._tracker.silence(candidates.silenced, self.time)
        music = 0.0 if self._music is None else candidates.similarities.item(self._music)
        return self._tracker.push(self.scores, self.time, self._domain, self._surroundings.doubt(music))
