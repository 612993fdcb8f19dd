"""One stream's whole pipeline, from blocks of audio to events. It does no I/O."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from edge_cl.arrays import Floats, decibels
from edge_cl.detect.bank import Bank
from edge_cl.detect.events import Event, EventTracker
from edge_cl.detect.quiet import QuietGate
from edge_cl.detect.scoring import Context, candidates, scores
from edge_cl.detect.segmenter import MEMORY_S, Segmenter, Sound
from edge_cl.errors import EdgeError
from edge_cl.model.encoder import Window
from edge_cl.model.model import Model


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
        self._news, self._tracker = news, EventTracker({}, self._timed)
        self._earlier_samples = 0  # those that an earlier model heard
        self._power = 0.0
        self._ends: dict[str, float] = {}  # when each label's last sound ended
        self.rise_db = 0.0  # of the latest hop, over the room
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
        hops, events, gate, at = self._encoder.hops(audio), [], self._gate, 0
        levels = self.segmenter.levels(hops)
        while at < len(hops):
            if gate.blocks(levels[at]):
                self._advance(hops[at], levels[at], *self._encoder.skip(hops[at]))
                self._context.remember(self._context.recent[-1])  # the room sounds as it did
                at += 1
                continue
            for window in self._encoder.hear(hops[at : at + gate.hops_to_hear]):
                self._advance(hops[at], levels[at], window.end_sample, window.power)
                events += self._decide(window)
                gate.note(levels[at], self._tracker.is_calm(self.scores))
                at += 1
        return events

    def finish(self) -> list[Event]:
        """Hear what is left, and end every event."""
        events, hop = [], self._encoder.last_hop()
        for window in self._encoder.finish():
            self._advance(hop[0], self.segmenter.levels(hop)[0], window.end_sample, window.power)
            events += self._decide(window)
        return events + self.interrupt()

    def interrupt(self) -> list[Event]:
        """End every event, as when the audio stops for a while."""
        self.scores, self._power = {}, 0.0
        return self._tracker.finish(self.time)

    def windows_of(self, sound: Sound) -> list[Window]:
        """A recent sound heard again by itself, so that no neighbour has a part in its embeddings."""
        model = self.setup.model
        return list(model.encoder().windows([self.segmenter.alone(sound, self._hops, model.window_s)]))

    def _begin(self, model: Model) -> None:
        self._encoder, self._gate, self._rate = model.encoder(), QuietGate(), model.sample_rate
        self.segmenter = Segmenter(self._rate, model.bundle.hop_samples, time=self._earlier_samples / self._rate)
        self._hops: deque[Floats] = deque(maxlen=int(MEMORY_S / model.hop_s))  # it never leaves memory

    def _adopt(self, setup: Setup) -> None:
        if setup.model is not self.setup.model:
            if setup.model.sample_rate != self._rate:
                raise EdgeError("the state moved to a model with another sample rate; start listening again")
            self._earlier_samples += self._encoder.num_samples
            self._begin(setup.model)
        if not self._hops or setup.bank is not self.setup.bank:
            self._context = Context(setup.bank)
        self.setup, self._tracker.thresholds = setup, setup.thresholds
        self._domain: str | None = None
        self._gate.open()

    def _advance(self, hop: Floats, levels: Floats, end_sample: int, power: float) -> None:
        self.time, self._power = round((self._earlier_samples + end_sample) / self._rate, 3), power
        self._hops.append(hop)
        self.segmenter.push(levels)
        self.rise_db = self.segmenter.rise_db()
        self._context.hear(power, self.rise_db)

    def _decide(self, window: Window) -> list[Event]:
        bank = self.setup.bank
        self._match = match = bank.match(window.embedding)
        found = candidates(bank, match, self._context)
        self._domain, self.scores = found.domain or self._domain, scores(bank, found, window.embedding)
        self.scores.pop("", None)
        events = self._tracker.push(self.scores, self.time, self._domain)
        self._context.remember(match.similarities)
        return events

    def _timed(self, event: Event, last_heard_s: float) -> Event:
        window_s = self.setup.model.window_s
        if event.type == "start":
            onset, offset, _ = self._sound_of(event.label)
            onset = max(onset, self._ends.get(event.label, 0), self.time - 2 * window_s)
        else:
            # A label is heard for as long as its sound is in the window.
            sounds, onset = self.segmenter.sounds(max(event.onset, last_heard_s - 2 * window_s) - 1), event.onset
            own = [
                one.offset for one in sounds if one.onset <= max(onset + event.duration / 2, last_heard_s - window_s)
            ]
            offset = self._ends[event.label] = min(
                max([*own, onset + event.duration, last_heard_s - window_s]), last_heard_s
            )
        return replace(event, onset=round(onset, 2), duration=round(max(min(offset, self.time) - onset, 0), 2))

    def _sound_of(self, label: str) -> Sound:
        """Of the window's sounds, the one that was there when the label's similarity rose most."""
        model, number = self.setup.model, self.setup.bank.labels.index(label)
        course = [own.item(number) for own in (*self._context.recent, self._match.similarities)]
        rose_s = self.time - model.hop_s * int(np.diff(course)[::-1].argmax())
        sounds = [
            one
            for one in self.segmenter.sounds(self.time - 3 * model.window_s)
            if one.offset > self.time - model.window_s
        ]

        def presence(sound: Sound) -> float:
            """The model needs a moment to recognise a sound, so the hop is taken a little earlier."""
            return min(sound.offset, rose_s - model.hop_s / 4) - max(sound.onset, rose_s - 1.25 * model.hop_s)

        return max(sounds, key=presence, default=Sound(max(rose_s - model.hop_s, 0), self.time, 0))
