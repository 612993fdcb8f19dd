"""The Python API. The commands are thin wrappers around it."""

from __future__ import annotations

import logging
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edge_cl.arrays import Floats
from edge_cl.audio.inputs import Audio, PathLike, Source, blocks_of, name_of, several
from edge_cl.detect.bank import Bank
from edge_cl.detect.choices import thresholds
from edge_cl.detect.events import DEFAULT_THRESHOLD, Event
from edge_cl.detect.listener import Listener, Setup
from edge_cl.detect.scoring import clip_candidate
from edge_cl.errors import EdgeError
from edge_cl.learn.examples import Example, gather_examples
from edge_cl.learn.lessons import Lesson, lesson_of
from edge_cl.learn.masking import passed_checks, refuse_masking
from edge_cl.learn.records import ANYWHERE, BACKGROUND, Kind, Record, check_namespace, clean_name, merged, overview
from edge_cl.model.bundle import EMBEDDED, load_bundle
from edge_cl.model.calibration import probability
from edge_cl.model.model import Model
from edge_cl.profiles import load_profile
from edge_cl.state.store import Saved, Store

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
        self._named = self._opened(model) if model else None
        self._loaded: dict[str, Model] = {}  # the model in use, by its id
        self._load()

    def twin(self) -> Recognizer:
        """Another instance like this one, for another thread."""
        return Recognizer(self.state, self._named_file if self._named else None, self._runtime, self._profile_name)

    @property
    def model_file(self) -> Path:
        return Path(self._named_file).expanduser() if self._named else self._store.bundle_path(self.model.bundle.id)

    @property
    def labels(self) -> list[str]:
        self._refresh()
        return list(self._bank.labels)

    def listen(self, audio: Audio, sample_rate: int | None = None, **choices: Any) -> Iterator[Event]:
        """Events, as soon as each is decided. `choices` are those of `listener`."""
        listener = self.listener(**choices)
        for block in self.blocks(audio, sample_rate):
            yield from listener.push(block)
        yield from listener.finish()

    def listener(
        self,
        only: Collection[str] | None = None,
        exclude: Collection[str] = (),
        sensitivity: float = 0.5,
        sensitivities: Mapping[str, float] | None = None,
    ) -> Listener:
        """A new stream to push `blocks` into. `sensitivities` overrides `sensitivity` for some labels."""
        first_labels, bank = self.labels, self._bank

        def setup() -> Setup:
            # A chosen label that is forgotten meanwhile is no error.
            labels = [*first_labels, *self._bank.labels]
            return Setup(self.model, self._bank, thresholds(labels, only, exclude, sensitivity, sensitivities or {}))

        def news() -> Setup | None:
            nonlocal bank
            try:
                self._refresh()
            except EdgeError as error:
                log.warning("Listening goes on with what was learned before: %s", error)
            seen, bank = bank, self._bank
            return None if seen is bank else setup()

        return Listener(setup(), news)

    def classify(self, audio: Audio, sample_rate: int | None = None) -> Guess:
        """The best label for a clip, however unsure."""
        self._refresh()
        summary = self.model.summary(self.model.windows(self.blocks(audio, sample_rate), name_of(audio)))
        number, evidence = clip_candidate(self._bank, summary.embedding)
        score = 0.0 if summary.silent else round(probability(self.model.bundle.calibration.clip, evidence), 3)
        return Guess(self._bank.labels[number], score, score >= DEFAULT_THRESHOLD)

    def teach(self, label: str, examples: Iterable[Audio], sample_rate: int | None = None) -> Lesson:
        """Learn a new sound, or more of a known one, from recordings that each hold it once or several times."""
        self._check_name(ANYWHERE, label := clean_name(label), "heard")
        found = gather_examples(label, self._sources(examples, sample_rate), self.model, noise_counts=False)
        return self.teach_examples(label, found)

    def teach_examples(self, label: str, found: list[Example]) -> Lesson:
        """From embeddings of this instance's model."""
        record = Record.of(ANYWHERE, label := clean_name(label), [example.embedding for example in found])
        lesson = lesson_of(record, found, self.model.bundle, self._records)
        self._learn(f"teach {label}", [record], guarded=False)
        return lesson

    def ignore(
        self, name: str, examples: Iterable[Audio], sample_rate: int | None = None, force: bool = False
    ) -> Lesson:
        """Learn a sound that must never raise an event. Unless forced, it refuses to mask a taught sound."""
        self._check_name(ANYWHERE, name := clean_name(name), "ignored")
        found = gather_examples(name, self._sources(examples, sample_rate), self.model, noise_counts=True)
        return self.ignore_examples(name, found, force)

    def ignore_examples(self, name: str, found: list[Example], force: bool = False) -> Lesson:
        record = Record.of(ANYWHERE, name := clean_name(name), [example.embedding for example in found], "ignored")
        lesson = lesson_of(record, found, self.model.bundle, self._records)
        self._learn(f"ignore {name}", [record, Record.of(ANYWHERE, name, [e.onset for e in found], "onset")], not force)
        return lesson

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
        self._learn(f"enroll-domain {name}", learned, not force)

    def update(
        self,
        model: PathLike | None = None,
        recordings: Iterable[Audio] = (),
        sample_rate: int | None = None,
        force: bool = False,
    ) -> float | None:
        """Move to another model, by default the embedded one, with all that was learned.

        Gives the share of held-out sounds that the transfer recognised, or None if there was nothing to do.
        """
        from edge_cl.learn.update import Migration

        self._refresh()
        old, new = self.model, self._opened(model or EMBEDDED)
        if new.bundle.id == old.bundle.id:
            return None
        migration = (
            Migration.between(old, new, self._sources(recordings, sample_rate))
            if self._records
            else Migration(None, 1.0)
        )

        def edit(saved: Saved) -> list[Record]:
            if saved.records and not self._records:
                raise EdgeError("something was learned during the update, so nothing was changed; run it again")
            carried = migration.carried(self._checked(saved, old))
            check_namespace(carried, new.bundle.labels)
            if not force:
                refuse_masking(
                    passed_checks(old.bundle, saved.records), passed_checks(new.bundle, carried), "this update"
                )
            return carried

        self._store.change(f"update from model {old.bundle.id}", new.bundle, edit)
        self._follow_state()
        return migration.recognised

    def forget(self, name: str) -> None:
        """Erase a domain, or all that was learned of a sound. Nothing can be undone afterwards."""
        self._store.forget(clean_name(name))
        self._load()

    def undo(self) -> str:
        """Take back the last change, and say what it was."""
        description = self._store.undo()
        self._follow_state()
        return description

    def backup(self, file: PathLike, force: bool = False) -> None:
        from edge_cl.state.backup import back_up

        back_up(self._store, Path(file), force)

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
            "runtime": self.model.runtime,
            "labels": self.labels,
            **overview(self._records, self.hop_s),
            "undo": self._store.history(),
            "credits": bundle.credits,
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
        check_namespace([*self._records, Record.of(domain, label, [], kind)], self.model.bundle.labels)

    def _learn(self, description: str, learned: list[Record], guarded: bool) -> None:
        bundle = self.model.bundle

        def edit(saved: Saved) -> list[Record]:
            records = merged([*self._checked(saved, self.model), *learned])
            check_namespace(records, bundle.labels)
            if guarded:
                refuse_masking(passed_checks(bundle, saved.records), passed_checks(bundle, records), f"`{description}`")
            return records

        self._store.change(description, bundle, edit)
        self._load()

    def _checked(self, saved: Saved, model: Model) -> list[Record]:
        """Embeddings mean nothing to another model."""
        if saved.records and saved.model != model.bundle.id:
            raise EdgeError(
                f"the state {self._store.folder} was learned with model {saved.model}, not {model.bundle.id}; "
                "leave out --model, or carry the state over with `edge-cl update BUNDLE`"
            )
        return saved.records

    def _follow_state(self) -> None:
        """After this instance has moved the state to another model, the one that it was given no longer holds."""
        if self._named and self._store.read().model not in ("", self._named.bundle.id):
            self._named = None
        self._load()

    def _refresh(self) -> None:
        if self._store.stamp() != self._stamp:
            self._load()

    def _load(self) -> None:
        self._stamp = self._store.stamp()
        saved = self._store.read()
        path = self._store.bundle_path(saved.model)
        model = self._named or self._loaded.get(saved.model) or self._opened(path)
        self._records, self._loaded = self._checked(saved, model), {model.bundle.id: model}
        self.model, self._bank = model, Bank(model.bundle, self._records)
        self.sample_rate, self.hop_s = model.sample_rate, model.hop_s
