"""What the page can change. It has a recognizer of its own, so to the listener it is like any other command."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cached_property
from itertools import count
from typing import Any

from edge_cl.arrays import Floats
from edge_cl.audio.sharing import Lender
from edge_cl.errors import EdgeError
from edge_cl.learn import guidance
from edge_cl.learn.lessons import Lesson
from edge_cl.learn.records import LONGEST_NAME, clean_name
from edge_cl.recognizer import Recognizer
from edge_cl.web.moments import Moment

TAKES, TAKE_S, PLACE_S = 3, 4.0, 30.0


class Recording:
    """A guided recording, as the page shows it."""

    def __init__(self, title: str) -> None:
        self.shown: dict[str, Any] = {"title": title, "cue": "Starting.", "step": "", "done": 0, "running": True}
        self.cancelled = False

    def say(self, cue: str) -> None:
        self.shown = self.shown | {"cue": cue}

    def meter(self, step: str, done: float, left_s: float, level_db: float) -> None:
        if self.cancelled:
            raise EdgeError("cancelled; nothing was learned")
        self.shown = self.shown | {"step": step, "done": done, "left_s": left_s}

    def end(self, outcome: str, failed: bool) -> None:
        self.shown = self.shown | {"cue": outcome, "step": "", "running": False, "failed": failed}


class Actions:
    """Each gives a sentence for the user."""

    def __init__(self, listening: Recognizer, lender: Lender) -> None:
        self._listening, self._lender, self._lock = listening, lender, threading.Lock()
        self.recording: Recording | None = None

    @cached_property
    def _recognizer(self) -> Recognizer:
        return self._listening.twin()

    def learned(self) -> dict[str, Any]:
        with self._lock:
            status = self._recognizer.status()
        return {key: status[key] for key in ("model", "labels", "taught", "ignored", "domains", "undo")}

    def name(self, moment: Moment, label: str) -> str:
        with self._lock:
            self._check_model(moment)
            lesson = self._recognizer.teach_examples(label, [moment.example()])
        moment.learned = f"Learned as {clean_name(label)}"
        return _told(f"Learned {clean_name(label)}", lesson)

    def ignore(self, moment: Moment) -> str:
        """Each gets a name of its own: the mean of two false alarms would be like neither."""
        with self._lock:
            taken, stem = self._check_model(moment), f"not {moment.label}" if moment.label else "ignored sound"
            name = next(name for n in count(1) if (name := f"{stem[: LONGEST_NAME - 6]} {n}") not in taken)
            self._recognizer.ignore_examples(name, [moment.example()])
        moment.learned = "Ignored"
        return f"Ignoring this sound from now on, as '{name}'."

    def forget(self, name: str) -> str:
        with self._lock:
            return self._recognizer.forget(name)

    def undo(self) -> str:
        with self._lock:
            return f"Took back: {self._recognizer.undo()}."

    def teach(self, label: str) -> str:
        def learn(recognizer: Recognizer, blocks: Iterator[Floats], guide: Recording) -> str:
            takes = guidance.takes_of_a_sound(blocks, recognizer.sample_rate, TAKES, TAKE_S, guide)
            return _told(f"Learned {name}", recognizer.teach(name, takes))

        name = clean_name(label)
        return self._record(f"Teaching {name}", learn)

    def enrol(self, place: str) -> str:
        def learn(recognizer: Recognizer, blocks: Iterator[Floats], guide: Recording) -> str:
            recognizer.enroll_domain(name, [guidance.place_recording(blocks, recognizer.sample_rate, PLACE_S, guide)])
            return f"Enrolled {name}."

        name = clean_name(place)
        return self._record(f"Enrolling {name}", learn)

    def cancel(self) -> str:
        if self.recording:
            self.recording.cancelled = True
        return ""

    def _record(self, title: str, learn: Callable[[Recognizer, Iterator[Floats], Recording], str]) -> str:
        def work(recording: Recording) -> None:
            outcome, failed = "it failed, so nothing was learned", True
            try:
                recognizer = self._listening.twin()
                with closing(self._lender.loan()) as loan:
                    outcome, failed = learn(recognizer, loan.blocks(guidance.BLOCK_S), recording), False
            except EdgeError as error:
                outcome = str(error)
            finally:
                recording.end(outcome, failed)

        with self._lock:
            if self.recording and self.recording.shown["running"]:
                raise EdgeError("another recording is going on; finish or cancel it first")
            self.recording = Recording(title)
            threading.Thread(target=work, args=(self.recording,), daemon=True).start()
        return ""

    def _check_model(self, moment: Moment) -> set[str]:
        """Gives the names that are taken."""
        status = self._recognizer.status()
        if status["model"] != moment.model.bundle.id:
            raise EdgeError("another model heard that sound; wait for it to sound again")
        return {*status["labels"], *status["ignored"], *status["domains"]}


def _told(outcome: str, lesson: Lesson) -> str:
    return " ".join([lesson.told(outcome), *lesson.warnings])
