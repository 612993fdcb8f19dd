"""The Python API. The commands are thin wrappers around it."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.audio.convert import converted
from edge_cl.audio.files import stream_file
from edge_cl.errors import EdgeError
from edge_cl.events import DEFAULT_THRESHOLD, Event, thresholds
from edge_cl.learning.bank import Bank
from edge_cl.learning.knowledge import ANYWHERE, BACKGROUND, Tally, check_namespace, clean_name
from edge_cl.learning.summaries import ClipSummary, quiet_windows, summarise_clip
from edge_cl.listener import Listener
from edge_cl.model.bundle import EMBEDDED, load_bundle
from edge_cl.model.calibration import probability
from edge_cl.model.encoder import Encoder, Window
from edge_cl.model.graphs import GRAPHS, Graph, choose_runtime
from edge_cl.scoring import clip_candidate
from edge_cl.store import Store

PathLike: TypeAlias = str | os.PathLike[str]
Audio: TypeAlias = "PathLike | Floats | Iterable[Floats]"
SHORTEST_PLACE_S = 10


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
        self, state: PathLike | None = None, model: PathLike | None = None, runtime: str | None = None
    ) -> None:
        state, model = state or os.environ.get("EDGE_CL_STATE"), model or os.environ.get("EDGE_CL_MODEL")
        self._store = Store(Path(state).expanduser() if state else None)
        self._bundle = load_bundle(Path(model).expanduser() if model else self._store.own_bundle() or EMBEDDED)
        self._runtime = choose_runtime(runtime or os.environ.get("EDGE_CL_RUNTIME"))
        self.sample_rate = self._bundle.mel.sample_rate
        self.hop_s = self._bundle.hop_samples / self.sample_rate
        self._reload()

    @property
    def labels(self) -> list[str]:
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
        limits = thresholds(self._bank.labels, only, exclude, sensitivity, sensitivities or {})
        return Listener(self._bundle, self._encoder(), self._bank, limits)

    def classify(self, audio: Audio, sample_rate: int | None = None) -> Guess:
        """The best label for a clip, however unsure."""
        summary = self._summary(audio, sample_rate)
        number, evidence = clip_candidate(self._bank, summary.embedding)
        score = 0.0 if summary.silent else round(probability(self._bundle.calibration.clip, evidence), 3)
        return Guess(self._bank.labels[number], score, score >= DEFAULT_THRESHOLD)

    def teach(self, label: str, examples: Iterable[Audio], sample_rate: int | None = None) -> None:
        """Learn a new sound, or more of a known one, from clips that each hold it once."""
        label = clean_name(label)
        self._check_names(ANYWHERE, label)
        self._learn([self._tally(ANYWHERE, label, examples, sample_rate)])

    def enroll_domain(
        self,
        name: str,
        recordings: Iterable[Audio] = (),
        examples: Mapping[str, Iterable[Audio]] | None = None,
        sample_rate: int | None = None,
    ) -> None:
        """Adapt to a place, from `recordings` of it while nothing happens, `examples` by label heard there, or both."""
        name = clean_name(name)
        self._check_names(name, BACKGROUND)
        learned = [self._background(name, recording, sample_rate) for recording in _several(recordings)]
        learned += [
            self._tally(name, clean_name(label), clips, sample_rate) for label, clips in (examples or {}).items()
        ]
        if not learned:
            raise EdgeError("give a recording of the place, or labelled clips")
        self._learn(learned)

    def forget(self, name: str) -> None:
        """Erase a domain, or all that was learned of a sound."""
        if not self._store.remove(clean_name(name)):
            raise EdgeError(f"nothing was learned under the name '{name}'; see `edge-cl status`")
        self._reload()

    def status(self) -> dict[str, Any]:
        domains: dict[str, dict[str, Any]] = {}
        for tally in self._tallies:
            domain = domains.setdefault(tally.domain, {"background_s": 0.0, "examples": {}})
            if tally.label == BACKGROUND:
                domain["background_s"] = round(tally.count * self.hop_s, 2)
            else:
                domain["examples"][tally.label] = tally.count
        return {
            "state": str(self._store.folder),
            "model": self._bundle.id,
            "runtime": self._runtime,
            "labels": self.labels,
            "taught": domains.pop(ANYWHERE, {}).get("examples", {}),
            "domains": domains,
            "credits": self._bundle.credits,
        }

    def blocks(self, audio: Audio, sample_rate: int | None = None) -> Iterator[Floats]:
        """Any audio as mono blocks at the model's rate."""
        if isinstance(audio, str | os.PathLike):
            return stream_file(Path(audio), self.sample_rate)
        arrays = [audio] if isinstance(audio, np.ndarray) else map(np.asarray, audio)
        return converted(arrays, sample_rate or self.sample_rate, self.sample_rate)

    @cached_property
    def _graph(self) -> Graph:
        return GRAPHS[self._runtime](self._bundle.graphs[self._runtime])

    def _encoder(self) -> Encoder:
        return Encoder(self._graph, self._bundle.mel, self._bundle.hop_samples)

    def _windows(self, audio: Audio, sample_rate: int | None) -> Iterator[Window]:
        encoder = self._encoder()
        yield from encoder.windows(self.blocks(audio, sample_rate))
        if not encoder.num_samples:
            raise EdgeError(f"{_named(audio)} holds no samples")

    def _summary(self, audio: Audio, sample_rate: int | None) -> ClipSummary:
        return summarise_clip(self._windows(audio, sample_rate), self._bundle.window_hops, self._bundle.backgrounds)

    def _tally(self, domain: str, label: str, clips: Iterable[Audio], sample_rate: int | None) -> Tally:
        embeddings = []
        for clip in _several(clips):
            summary = self._summary(clip, sample_rate)
            if summary.silent:
                raise EdgeError(f"{_named(clip)} is silent, so nothing was learned; record '{label}' again")
            embeddings.append(summary.embedding)
        if not embeddings:
            raise EdgeError(f"give at least one example of '{label}'")
        return Tally(domain, label, len(embeddings), np.sum(embeddings, 0))

    def _background(self, domain: str, recording: Audio, sample_rate: int | None) -> Tally:
        windows = list(self._windows(recording, sample_rate))
        if (seconds := windows[-1].end_sample / self.sample_rate) < SHORTEST_PLACE_S - 0.05:
            raise EdgeError(f"{_named(recording)} lasts {seconds:.1f} s; a place needs {SHORTEST_PLACE_S} s, better 30")
        if not (quiet := quiet_windows(windows, self._bundle.window_hops)):
            raise EdgeError(f"{_named(recording)} is digital silence; check that the microphone is not muted")
        return Tally(domain, BACKGROUND, len(quiet), np.sum(quiet, 0))

    def _check_names(self, domain: str, label: str) -> None:
        """The store checks again; this spares the user a recording made in vain."""
        check_namespace([*self._tallies, Tally(domain, label, 0, np.zeros(0))], self._bundle.labels)

    def _learn(self, learned: list[Tally]) -> None:
        self._store.add(learned, self._bundle)
        self._reload()

    def _reload(self) -> None:
        self._tallies = self._store.load(self._bundle)
        self._bank = Bank(self._bundle, self._tallies)


def _several(clips: Iterable[Audio]) -> Iterable[Audio]:
    """A lone path or array is one clip, not a sequence of letters or samples."""
    return [clips] if isinstance(clips, str | os.PathLike | np.ndarray) else clips


def _named(audio: Audio) -> str:
    return os.fspath(audio) if isinstance(audio, str | os.PathLike) else "the audio"
