"""Recent events and loud unrecognised sounds, with the embeddings to learn from them. They never leave memory."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count

from edge_cl.detect.events import Event
from edge_cl.detect.listener import Listener
from edge_cl.detect.segmenter import GAP_S, RISE_DB, Sound
from edge_cl.errors import EdgeError
from edge_cl.learn.examples import Example, example_of
from edge_cl.model.encoder import Window
from edge_cl.model.model import Model

MOST_MOMENTS = 100
LONGEST_S = 6.0  # of a sound that is kept
LOUD_DB = 2.5 * RISE_DB  # over the room, from which a sound with no event is shown


@dataclass
class Moment:
    number: int
    model: Model
    onset: float
    label: str | None = None  # of its event
    score: float = 0.0
    windows: list[Window] = field(default_factory=list)
    learned: str = ""  # what the user made of it
    when: datetime = field(default_factory=lambda: datetime.now().astimezone())

    def example(self) -> Example:
        if not self.windows:
            raise EdgeError("too little of that sound was heard; wait for it to sound again")
        return example_of(self.windows, self.model)


class Moments:
    def __init__(self) -> None:
        self.recent: deque[Moment] = deque(maxlen=MOST_MOMENTS)
        self._numbers, self._ongoing = count(1), set[str]()
        self._growing: dict[int, tuple[Moment, float]] = {}  # whose sound may go on, and where it ended so far
        self._accounted_s = 0.0  # no sound that began before this gets a row of its own
        self._loud_s = -LONGEST_S

    def push(self, listener: Listener, events: list[Event]) -> None:
        now, model = listener.time, listener.setup.model
        for event in events:
            (self._ongoing.add if event.type == "start" else self._ongoing.discard)(event.label)
            self._accounted_s = max(self._accounted_s, event.onset + event.duration)
            if event.type == "start":
                moment = self._added(model, event.onset, event.label, event.score)
                self._growing[moment.number] = moment, 0
        if listener.rise_db >= LOUD_DB:
            self._loud_s = now
        if not self._growing and (self._ongoing or now - self._loud_s > LONGEST_S):
            return
        sounds = listener.segmenter.sounds(now - 2 * LONGEST_S)
        for moment, offset in list(self._growing.values()):
            whole = Sound(moment.onset, now, 0)
            sound = next((one for one in sounds if one.offset > moment.onset + 0.01), whole)
            sound = Sound(max(sound.onset, moment.onset), min(sound.offset, moment.onset + LONGEST_S), 0)
            if sound.offset > offset:
                moment.windows, self._growing[moment.number] = listener.windows_of(sound), (moment, sound.offset)
            if now - sound.offset > GAP_S:
                del self._growing[moment.number]
        for sound in sounds:
            over = now - sound.offset > model.window_s or now - sound.onset > LONGEST_S
            if sound.onset > self._accounted_s and sound.rise_db >= LOUD_DB and over and not self._ongoing:
                self._added(model, sound.onset).windows = listener.windows_of(sound)
                self._accounted_s = max(sound.offset, now - GAP_S)

    def _added(self, model: Model, onset: float, label: str | None = None, score: float = 0) -> Moment:
        self.recent.append(Moment(next(self._numbers), model, onset, label, score))
        return self.recent[-1]
