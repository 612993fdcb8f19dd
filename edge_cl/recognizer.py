"""The Python API. The commands are thin wrappers around it."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edge_cl.arrays import Floats
from edge_cl.audio.inputs import Audio, PathLike, Source, blocks_of, name_of, several
from edge_cl.detect.bank import Bank
from edge_cl.detect.choices import Choices
from edge_cl.detect.events import Event
from edge_cl.detect.listener import Listener, Setup
from edge_cl.detect.scoring import best_guess
from edge_cl.errors import EdgeError
from edge_cl.learn.examples import Example, gather_examples
from edge_cl.learn.lessons import Lesson, with_place, with_sound
from edge_cl.learn.prototypes import bank_of
from edge_cl.learn.records import (
    ANYWHERE,
    BACKGROUND,
    Kind,
    Record,
    check_namespace,
    clean_name,
    overview,
    respelled,
    spelling,
    taught_labels,
)
from edge_cl.model.bundle import EMBEDDED, load_bundle
from edge_cl.model.model import Model
from edge_cl.profiles import load_profile
from edge_cl.state.rows import Saved
from edge_cl.state.store import Store
from edge_cl.state.view import View

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Guess:
    label: str
    score: float  # the probability that the label is right
    confident: bool


class Recognizer:
    """A model and what this device has learned. Use each instance from one thread at a time.

    Audio is a file's path, a NumPy array ([samples] or [samples, channels]), or an iterable of such arrays that
    make up one stream. `sample_rate` is that of arrays, by default the model's.
    """

    def __init__(
        self,
        state: PathLike | None = None,
        model: PathLike | None = None,
        runtime: str | None = None,
        profile: PathLike | None = None,
    ) -> None:
        self._store = Store(state)
        self.state = self._store.folder
        self._runtime = runtime or os.environ.get("EDGE_CL_RUNTIME")
        self._profile_name = profile = profile or os.environ.get("EDGE_CL_PROFILE")
        self._profile = load_profile(os.fspath(profile)) if profile else None
        self._named_file = model = model or os.environ.get("EDGE_CL_MODEL", "")
        named = self._opened(model) if model else None
        self._view = View(self._store, named, lambda bundle: Model(bundle, self._runtime, self._profile))
        self._clip_bank: Bank | None  # built when it is first needed
        self._said: tuple[str, ...] = ()
        self._adopt()

    def twin(self) -> Recognizer:
        """Another instance like this one, for another thread."""
        return Recognizer(self.state, self._named_file if self._view.named else None, self._runtime, self._profile_name)

    @property
    def model_file(self) -> Path:
        return Path(self._named_file).expanduser() if self._view.named else self._view.model_file

    @property
    def warnings(self) -> tuple[str, ...]:
        """A sentence for each thing that is wrong with the state."""
        self._refresh()
        return self._view.warnings

    @property
    def labels(self) -> list[str]:
        self._refresh()
        return list(self._bank.labels)

    def listen(self, audio: Audio, sample_rate: int | None = None, **choices: Any) -> Iterator[Event]:
        """Events, as soon as each is decided. `choices` are those of `listener`."""
        listener = self.listener(**choices)
        for block in self.blocks(audio, sample_rate):
            yield from listener.push(block)
            self._say(listener.warnings)
        yield from listener.finish()

    def listener(
        self,
        only: Collection[str] | None = None,
        exclude: Collection[str] = (),
        sensitivity: float = 0.5,
        sensitivities: Mapping[str, float] | None = None,
    ) -> Listener:
        """A new stream to push `blocks` into. `sensitivities` overrides `sensitivity` for some labels."""
        self._refresh()
        choices, bank = Choices(only, exclude, sensitivity, sensitivities or {}), self._bank

        def setup() -> Setup:
            labels, taught = self._bank.labels, taught_labels(self._records, self.model.bundle.labels)
            warnings = (*self._view.warnings, *choices.warnings(labels, taught))
            return Setup(self.model, self._bank, choices.thresholds(labels, self._bank.scorer.threshold), warnings)

        def news() -> Setup | None:
            nonlocal bank
            self._refresh()
            seen, bank = bank, self._bank
            return None if seen is bank else setup()

        return Listener(setup(), news)

    def classify(self, audio: Audio, sample_rate: int | None = None) -> Guess:
        """The best label for a clip, however unsure."""
        self._say(self.warnings)
        summary = self.model.summary(self.model.windows(self.blocks(audio, sample_rate), name_of(audio)))
        self._clip_bank = self._clip_bank or bank_of(self.model.bundle, self._records, for_clips=True)
        label, score = best_guess(self._clip_bank, summary.embedding)
        score = 0.0 if summary.silent else round(score, 3)
        return Guess(label, score, score >= self._bank.scorer.threshold)

    def teach(self, label: str, examples: Iterable[Audio], sample_rate: int | None = None) -> Lesson:
        """Learn a new sound, or more of a known one, from recordings that each hold it once or several times."""
        self._check_name(ANYWHERE, label := clean_name(label), "heard")
        found = gather_examples(label, self._sources(examples, sample_rate), self.model, noise_counts=False)
        return self.teach_examples(label, found)

    def teach_examples(self, label: str, found: list[Example]) -> Lesson:
        """From embeddings of this instance's model."""
        return self._learn_sound(label, found, ignored=False, force=False)

    def ignore(
        self, name: str, examples: Iterable[Audio], sample_rate: int | None = None, force: bool = False
    ) -> Lesson:
        """Learn a sound that must never raise an event. Unless forced, it refuses to mask a taught sound."""
        self._check_name(ANYWHERE, name := clean_name(name), "ignored")
        found = gather_examples(name, self._sources(examples, sample_rate), self.model, noise_counts=True)
        return self.ignore_examples(name, found, force)

    def ignore_examples(self, name: str, found: list[Example], force: bool = False) -> Lesson:
        return self._learn_sound(name, found, ignored=True, force=force)

    def enroll_domain(
        self,
        name: str,
        recordings: Iterable[Audio] = (),
        examples: Mapping[str, Iterable[Audio]] | None = None,
        sample_rate: int | None = None,
        force: bool = False,
    ) -> None:
        """Adapt to a place, from `recordings` of it while nothing happens, `examples` by label heard there, or both."""
        from edge_cl.learn.enrolment import place_records

        self._check_name(name := clean_name(name), BACKGROUND, "heard")
        learned = []
        for label, clips in (examples or {}).items():
            found = gather_examples(label, self._sources(clips, sample_rate), self.model, noise_counts=True)
            learned.append(Record.of(name, clean_name(label), [example.embedding for example in found]))
        learned += place_records(name, self._sources(recordings, sample_rate), self.model)
        if not learned:
            raise EdgeError("give a recording of the place, or labelled clips")
        self._learn(f"enroll-domain {name}", lambda records: with_place(self.model, records, learned, force))

    def update(
        self,
        model: PathLike | None = None,
        recordings: Iterable[Audio] = (),
        sample_rate: int | None = None,
        force: bool = False,
    ) -> float | None:
        """Move to another model with all that was learned. "embedded" is the default, unless the model is custom.

        Gives the share of held-out sounds that the transfer recognised, or None if there was nothing to do.
        """
        from edge_cl.learn.update import Migration

        self._refresh()
        old, new = self.model, self._opened(self._view.destination(model))
        if new.bundle.id == (self._view.saved.model or old.bundle.id):
            if self._view.saved.model:
                self._store.keep(new.bundle)  # in case its copy was lost
            self._follow_state()
            return None
        migration = (
            Migration.between(old, new, self._sources(recordings, sample_rate))
            if self._records
            else Migration(None, 1.0)
        )

        def edit(saved: Saved) -> list[Record]:
            records = self._view.records_in(saved) if saved.records else []
            if records and not self._records:
                raise EdgeError("something was learned during the update, so nothing was changed; run it again")
            carried = respelled(migration.carried(records), new.bundle.labels)
            if not force and (lost := migration.lost(old, records, new, carried)):
                names = ", ".join(f"'{label}'" for label in sorted(lost))
                raise EdgeError(
                    f"this update would lose the taught {names}, so nothing was changed; "
                    "give real audio in --from, or use --force and teach them again"
                )
            return carried

        self._store.change(f"update from model {self._view.saved.model or old.bundle.id}", new.bundle, edit)
        self._follow_state()
        return migration.recognised

    def forget(self, name: str) -> str:
        """Erase a domain, or all that was learned of a sound, and say what went. Nothing can be undone afterwards."""
        outcome = self._store.forget(clean_name(name))
        self._follow_state()
        return outcome

    def undo(self) -> str:
        """Take back the last change, and say what it was."""
        description = self._store.undo()
        self._follow_state()
        return description

    def backup(self, file: PathLike, force: bool = False) -> None:
        from edge_cl.state.backup import back_up

        back_up(self._store, Path(file), force)
        self._say(self.warnings)

    def restore(self, file: PathLike) -> None:
        from edge_cl.state.backup import restore

        restore(self._store, Path(file))
        self._follow_state()

    def status(self) -> dict[str, Any]:
        self._refresh()
        bundle = self.model.bundle
        return {
            "state": str(self._store.folder),
            "model": bundle.id,
            "embedded_model": load_bundle(EMBEDDED).id,
            "custom_model": self._view.saved.custom,
            "runtime": self.model.runtime,
            "labels": self.labels,
            **overview(self._records, self.hop_s),
            "undo": self._store.history(),
            "credits": bundle.credits,
            "warnings": list(self._view.warnings),
        }

    def blocks(self, audio: Audio, sample_rate: int | None = None) -> Iterator[Floats]:
        """Any audio as mono blocks at the model's rate."""
        return blocks_of(audio, sample_rate or self.sample_rate, self.sample_rate)

    def _opened(self, path: PathLike) -> Model:
        return Model(load_bundle(Path(path).expanduser()), self._runtime, self._profile)

    def _sources(self, recordings: Iterable[Audio], sample_rate: int | None) -> Iterator[Source]:
        return ((self.blocks(audio, sample_rate), name_of(audio)) for audio in several(recordings))

    def _check_name(self, domain: str, label: str, kind: Kind) -> None:
        """It is checked again when it is stored; this spares the user a recording made in vain."""
        self._refresh()
        movable = kind == "heard" and domain == ANYWHERE  # teaching an ignored sound moves it
        records = [record for record in self._records if not (movable and record.kind == "ignored")]
        check_namespace(records, [Record.of(domain, label, [], kind)])

    def _spelled(self, name: str) -> str:
        return spelling(clean_name(name), [*self._bank.labels, *(record.name for record in self._records)])

    def _learn_sound(self, name: str, found: list[Example], ignored: bool, force: bool) -> Lesson:
        name, lessons = self._spelled(name), []

        def edit(earlier: list[Record]) -> list[Record]:
            records, lesson = with_sound(self.model, earlier, name, found, ignored, force)
            lessons.append(lesson)
            return records

        self._learn(f"{'ignore' if ignored else 'teach'} {name}", edit)
        return lessons[-1]

    def _learn(self, description: str, edit: Callable[[list[Record]], list[Record]]) -> None:
        self._store.change(description, self.model.bundle, lambda saved: edit(self._view.records_in(saved)))
        self._follow_state()

    def _say(self, warnings: tuple[str, ...]) -> None:
        """Each once, for as long as it lasts."""
        for warning in warnings:
            if warning not in self._said:
                log.warning("Warning: %s", warning)
        self._said = warnings

    def _follow_state(self) -> None:
        self._view.follow_change()
        self._adopt()
        self._say(self._view.warnings)

    def _refresh(self) -> None:
        if self._view.refresh():
            self._adopt()

    def _adopt(self) -> None:
        self.model, self._records = self._view.model, self._view.records
        self._bank = bank_of(self.model.bundle, self._records)
        self._clip_bank = None
        self.sample_rate, self.hop_s = self.model.sample_rate, self.model.hop_s
