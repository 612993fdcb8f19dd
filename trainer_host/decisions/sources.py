"""What can sound in a simulated home, and how that home's room and microphone change it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from scipy import signal

from edge_cl.arrays import Floats
from edge_cl.audio.convert import converted
from edge_cl.synth.rooms import log_uniform, loudest_rms, rms, room_response
from edge_cl.synth.sounds import Beeper, random_beeper
from trainer_host.data.acoustics import noise_take
from trainer_host.data.cache import Recording
from trainer_host.data.corpus import Corpus, companion_odds
from trainer_host.data.tape import loud_moment
from trainer_host.recipe import Recipe

DRY_CHANCE, NOISE_S = 0.2, 16
COMPARED, NEAREST = 400, 6


@dataclass(frozen=True, eq=False)
class Source:
    """A recording or a beeper."""

    group: str  # those of one group come from the same thing
    kind: str = ""  # its class, whether or not the model has that label
    recording: Recording | None = None
    beeper: Beeper | None = None
    exact: bool = False  # a machine, which sounds the same each time, and unlike others of its kind
    also: tuple[str, ...] = ()  # labels that it may have too

    def play(self, rate: int, rng: np.random.Generator) -> Floats:
        """A natural sound never comes twice alike."""
        if self.beeper:
            period_s = self.beeper.on_s + self.beeper.off_s
            return self.beeper.play(max(len(self.beeper.notes_hz), round(2.5 / period_s)), rate)
        assert self.recording
        length = self.recording.num_samples
        count = min(length, round(rate * (5 if self.exact else log_uniform(1, 9, rng))), 5 * rate)
        start = 0 if self.exact else min(max(loud_moment(self.recording, rng) - count // 3, 0), length - count)
        audio = self.recording.read(start, count)
        return audio if self.exact else _at_speed(audio, np.exp(rng.normal(0, 0.02)))


class Sources:
    """A corpus that the model never trained on, and made-up beepers."""

    def __init__(
        self, corpus: Corpus, recipe: Recipe, embed: Callable[[Floats], Floats], rng: np.random.Generator
    ) -> None:
        recordings, self._rng, self._recipe = corpus.sounds + corpus.unlabelled, rng, recipe
        odds = companion_odds(recordings, recipe)
        every = [self._source(recording) for recording in recordings]
        self.programmes, self._odds = [one for one, own in zip(every, odds, strict=True) if own], odds[odds > 0]
        self.by_kind: dict[str, list[Source]] = defaultdict(list)
        self.by_group: dict[str, list[Source]] = defaultdict(list)
        for source in (one for one, own in zip(every, odds, strict=True) if not own):
            self.by_kind[source.kind].append(source)
            self.by_group[source.group].append(source)
        self.unlabelled = self.by_kind.pop("", [])
        self._machines = tuple(kind for kind, own in self.by_kind.items() if any(one.exact for one in own))
        self._recorded = [source for own in self.by_group.values() for source in own]
        self._embed = cache(lambda source: embed(source.play(recipe.sample_rate, rng) / 4))

    @cached_property
    def steady(self) -> list[Source]:
        def swing(source: Source) -> float:
            assert source.recording
            levels = source.recording.read(0, 4 * self._recipe.sample_rate).reshape(8, -1).std(1)
            return float(levels.max() / (levels.min() + 1e-9))

        return [source for source in self._recorded if not source.exact and swing(source) < 2]

    def near(self, source: Source, count: int = 1) -> list[Source]:
        """Other things that the model finds much like it. Real mistakes are made among those."""
        if source.beeper:
            return [self.beeper(source) for _ in range(count)]
        others = [
            one for one in self._recorded if one.group != source.group and (not one.kind or one.kind != source.kind)
        ]
        others = [others[at] for at in self._rng.permutation(len(others))[:COMPARED]]
        return self.some(sorted(others, key=lambda one: -self._embed(one).dot(self._embed(source)))[:NEAREST], count)

    def some(self, sources: list[Source], count: int = 1) -> list[Source]:
        return [sources[number] for number in self._rng.integers(len(sources), size=count)] if sources else []

    def of_any_kind(self, kinds: list[str]) -> list[Source]:
        return self.some(self.by_kind[kinds[self._rng.integers(len(kinds))]]) if kinds else []

    def beeper(self, like: Source | None = None) -> Source:
        """Another device: at any pitch, or at or near that of `like`, with its rhythm or another."""
        rng, beeper = self._rng, random_beeper(self._rng)
        if like and like.beeper:
            ratio = 1 if rng.random() < 0.4 else np.exp(rng.choice([-1, 1]) * rng.uniform(0.03, 0.25))
            beats = np.array([like.beeper.on_s, like.beeper.off_s + 0.02])
            if ratio == 1 or rng.random() < 0.7:
                beats = (beats * np.exp(rng.choice([-1, 1]) * rng.uniform(0.7, 1.6, 2))).clip(0.03, 1.5)
            notes = tuple(ratio * hz for hz in like.beeper.notes_hz)
            beeper = replace(like.beeper, notes_hz=notes, on_s=float(beats[0]), off_s=float(beats[1]))
        return Source(f"beeper {rng.integers(2**62)}", beeper=beeper, exact=True, also=self._machines)

    def programme(self, count: int) -> tuple[Floats, list[tuple[int, Source]]]:
        """Television: `count` samples of companions, some far higher or lower; and where each begins."""
        pieces, starts, at, rng, rate = [], [], 0, self._rng, self._recipe.sample_rate
        while at < count:
            source = self.programmes[rng.choice(len(self._odds), p=self._odds / self._odds.sum())]
            assert source.recording
            length = min(source.recording.num_samples, 12 * rate)
            audio = source.recording.read(int(rng.integers(source.recording.num_samples - length + 1)), length)
            audio = _at_speed(
                audio, np.exp(rng.uniform(-0.6, 1) * self._recipe.companion_speed_range * (rng.random() < 0.5))
            )
            pieces.append(np.pad(audio / loudest_rms(audio, rate), (0, int(rng.exponential(0.3) * rate))))
            starts.append((at, source))
            at += len(pieces[-1])
        return np.concatenate(pieces)[:count], starts

    def _source(self, recording: Recording) -> Source:
        clip = recording.clip
        also, exact = (*clip.beside, *self._recipe.candidates_of(clip)), clip.set in self._recipe.exact_speed
        return Source(clip.group, clip.label or clip.support_label, recording, None, exact, also)


class Site:
    """A room, its noise and a microphone. Some are as dry and as quiet as a sound library."""

    def __init__(self, corpus: Corpus, rate: int, rng: np.random.Generator, noise: Source | None = None) -> None:
        """With `noise`, that steady sound goes on there all the time."""
        self.rate, self._rng, self.dry = rate, rng, rng.random() < DRY_CHANCE and not noise
        measured = corpus.rooms and rng.random() < 0.7
        room = corpus.rooms[rng.integers(len(corpus.rooms))].read()[:rate] if measured else room_response(rate, rng)
        self._room = np.ones(1, np.float32) if self.dry else room
        self._level = 10 ** (rng.uniform(-42, -16) / 20)
        snr_db = 50 if self.dry else rng.uniform(8, 30)
        take = noise_take(corpus, NOISE_S * rate, rate, rng)
        if noise:
            pieces = [noise.play(rate, rng) for _ in range(NOISE_S)]
            take = 0.2 * take + np.resize(np.concatenate([piece / rms(piece) for piece in pieces]), len(take))
        self._noise = take * np.float32(self._level * 10 ** (-snr_db / 20))
        band = (
            log_uniform(40, 350, rng),
            rate * (rng.uniform(0.2, 0.25) if rng.random() < 0.3 else rng.uniform(0.4, 0.48)),
        )
        self._microphone = signal.butter(4, band, "band", fs=rate, output="sos")

    def played(self, sound: Floats) -> Floats:
        wet = signal.oaconvolve(sound, self._room)[: len(sound) + self.rate // 4]
        return np.asarray(wet * (self._level * 10 ** self._rng.normal(0, 0.12) / loudest_rms(wet, self.rate)), "f4")

    def television(self, programme: Floats, under_db: float) -> Floats:
        wet = signal.oaconvolve(programme, self._room)[: len(programme)]
        return np.asarray(wet * (self._level * 10 ** (-under_db / 20) / wet.std()), np.float32)

    def heard(self, audio: Floats) -> Floats:
        audio = audio + np.resize(np.roll(self._noise, self._rng.integers(len(self._noise))), len(audio))
        return np.asarray(audio if self.dry else signal.sosfilt(self._microphone, audio), np.float32)


def _at_speed(audio: Floats, speed: float) -> Floats:
    return np.concatenate(list(converted([audio], round(10_000 * speed), 10_000)))
