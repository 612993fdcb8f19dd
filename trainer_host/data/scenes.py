"""Training examples: one or two sounds, heard somewhere. A batch depends only on the seed and its number."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy import fft
from torch import Tensor
from torch.utils.data import Dataset

from edge_cl.arrays import Floats, unit
from edge_cl.audio.synthesis import loudest_rms, random_beeper
from trainer_host.data.acoustics import Acoustics
from trainer_host.data.beepers import CODE_SIZE, code_of
from trainer_host.data.cache import Recording
from trainer_host.data.corpus import Corpus, role_of
from trainer_host.models.frontend import Frontend
from trainer_host.recipe import Recipe
from trainer_host.teacher import Teacher

LEVEL_DBFS = (-56.0, -4.0)
ECHO_HOPS = 2  # room left in the FFT for reverberation
BLOCK_SAMPLES = 640  # of a recording's loudness curve
SPEED_STEPS = 5  # each way; few enough for the FFT library to keep a plan for each
TEACHER_SHARE = 0.2  # of a labelled sound's target
SUPPORT_WEIGHT = 0.35
COMPANION_CHANCE = 0.25  # that the second of two sounds is one of the recipe's companions


class Batch(NamedTuple):
    mel: Tensor  # [batch, steps, bands]
    presence: Tensor  # [batch, labels + 1], the background last; all zero where unknown
    features: Tensor  # the teacher's, or zero
    codes: Tensor  # a beeper's, or zero
    unlabelled: Tensor  # [batch]: how present a recording without a label is


@dataclass
class Sound:
    spectrum: Floats  # of the whole crop and the echo's room after it
    presence: Floats
    features: Floats
    code: Floats
    unlabelled: float = 0.0


class Scenes(Dataset[Batch]):
    def __init__(self, corpus: Corpus, recipe: Recipe, teacher: Teacher | None = None, other_share: float = 0) -> None:
        """`other_share` of the recorded sounds come from `corpus.unlabelled`, where replayed ones are put too."""
        self._other_share = other_share if corpus.unlabelled else 0
        self.corpus, self.recipe, self._teacher = corpus, recipe, teacher
        self.acoustics = Acoustics(corpus, recipe.mel, recipe.seed)
        self._frontend = Frontend(recipe.mel)
        self._loudness: dict[Recording, Floats] = {}
        odds = _sampling_odds(corpus.sounds, recipe)
        self._odds = np.cumsum(odds)
        self._companion_odds = np.cumsum(odds * [sound.clip.label in recipe.companions for sound in corpus.sounds])
        self.feature_size = teacher.size if teacher else 1

    def __getitem__(self, number: int) -> Batch:
        rng = np.random.default_rng([self.recipe.seed, number])
        # Mostly one window; also the partial windows that begin a stream, and a window with a past.
        window = self.recipe.window_hops
        hops = int(rng.choice([1, window // 2, window, window + 2], p=[0.04, 0.14, 0.67, 0.15]))
        audio, sounds = zip(*(self._scene(hops, rng) for _ in range(self.recipe.batch_size)), strict=True)
        mel = torch.stack([self._masked(self.heard(one, rng), rng) for one in audio])
        targets = zip(*((s.presence, s.features, s.code, s.unlabelled) for s in sounds), strict=True)
        return Batch(mel, *(torch.from_numpy(np.stack(target)).float() for target in targets))

    def heard(self, audio: Floats, rng: np.random.Generator) -> Tensor:
        """Log-mel frames of `audio` through a random microphone, at a random level."""
        gain = 10 ** (rng.uniform(*LEVEL_DBFS) / 20) / loudest_rms(audio, self.recipe.sample_rate)
        power = self._frontend.power(torch.from_numpy(audio * np.float32(gain))).numpy()
        power *= self.acoustics.microphone(rng)
        if rng.random() < 0.5:  # the electronics' own hiss, which no filter removes
            power += 10 ** rng.uniform(-12, -8.5) * rng.standard_exponential(power.shape, np.float32)
        return self._frontend.compress(torch.from_numpy(power))

    def _scene(self, hops: int, rng: np.random.Generator) -> tuple[Floats, Sound]:
        recipe = self.recipe
        count, size = hops * recipe.hop_samples, (hops + ECHO_HOPS) * recipe.hop_samples
        kind = rng.random()
        if kind < recipe.background_share:
            nothing = self._sound(np.zeros(0))
            nothing.presence[-1] = 1
            return self.acoustics.noise(count, rng) * np.float32(rng.random() > 0.05), nothing
        if kind < recipe.background_share + recipe.beeper_share:
            sound = self._beeper(count, size, rng)
        else:
            sound = self._recorded(self._choose(rng), count, size, rng)
            if rng.random() < recipe.mix_chance:
                if rng.random() < COMPANION_CHANCE and self._companion_odds[-1]:
                    second, under_db = self.corpus.sounds[_draw(self._companion_odds, rng)], rng.uniform(-6, 10)
                else:
                    second, under_db = self._choose(rng), rng.uniform(0, 24)
                sound = _mixed(sound, self._recorded(second, count, size, rng), under_db)
        if rng.random() < recipe.room_chance:
            sound.spectrum *= self.acoustics.room(size, size - count, rng)
        audio = fft.irfft(sound.spectrum, size)[:count]
        return self.acoustics.with_noise(audio, rng) if rng.random() < recipe.noise_chance else audio, sound

    def _sound(self, spectrum: Floats) -> Sound:
        return Sound(spectrum, np.zeros(len(self.corpus.labels) + 1), np.zeros(self.feature_size), np.zeros(CODE_SIZE))

    def _beeper(self, count: int, size: int, rng: np.random.Generator) -> Sound:
        beeper, rate = random_beeper(rng), self.recipe.sample_rate
        audio = beeper.play(int(count / rate / (beeper.on_s + beeper.off_s)) + 3, rate)
        start = rng.integers(len(audio) - count)
        audio = audio[start : start + count]
        if rng.random() < 0.3:
            audio[: rng.integers(count // 2)] = 0
        sound = self._sound(fft.rfft(audio, size))
        if audio.any():
            sound.code = code_of(beeper)
        return sound

    def _choose(self, rng: np.random.Generator) -> Recording:
        if self._other_share and rng.random() < self._other_share:
            return self.corpus.unlabelled[rng.integers(len(self.corpus.unlabelled))]
        return self.corpus.sounds[_draw(self._odds, rng)]

    def _recorded(self, recording: Recording, count: int, size: int, rng: np.random.Generator) -> Sound:
        """A crop whose last window holds a loud moment of a recording, played a little fast or slow."""
        speed = np.exp(self.recipe.speed_range * rng.integers(-SPEED_STEPS, SPEED_STEPS + 1) / SPEED_STEPS)
        source_size = fft.next_fast_len(round(size * speed))
        span = count * source_size // size
        window = min(span, self.recipe.window_hops * self.recipe.hop_samples * source_size // size)
        start, end = self._stretch(recording, span, window, rng)
        audio = np.pad(recording.read(start, end - start), (span - end + start, 0))
        spectrum = np.zeros(size // 2 + 1, np.complex64)
        shared = min(size, source_size) // 2 + 1
        spectrum[:shared] = fft.rfft(audio / loudest_rms(audio, self.recipe.sample_rate), source_size)[:shared]
        sound = self._sound(spectrum)
        if self._teacher:
            sound.features, sound.presence[:-1] = self._teacher.opinion(recording, max(start, end - window), end)
        if recording.clip.label:
            sound.presence *= TEACHER_SHARE
            sound.presence[self.corpus.labels.index(recording.clip.label)] += 1 - sound.presence.sum()
        sound.unlabelled = float(not recording.clip.label)
        return sound

    def _stretch(self, recording: Recording, span: int, window: int, rng: np.random.Generator) -> tuple[int, int]:
        """The first and last sample to play. Some sounds have only just begun, which teaches early detection."""
        moment = self.loud_moment(recording, rng)
        if rng.random() < self.recipe.onset_chance:
            return moment - window // 16, moment + int(rng.uniform(0.08, 0.45) * window)
        end = moment + int(rng.uniform(0.1, 0.95) * window)
        if recording.num_samples > window and rng.random() < 0.7:
            end = int(np.clip(end, window, recording.num_samples))
        return end - span, end

    def loud_moment(self, recording: Recording, rng: np.random.Generator) -> int:
        if recording not in self._loudness:
            blocks = recording.read(0, -(-recording.num_samples // BLOCK_SAMPLES) * BLOCK_SAMPLES)
            level = blocks.reshape(-1, BLOCK_SAMPLES).std(1)
            self._loudness[recording] = np.cumsum(level * (level >= 0.15 * level.max()) + 1e-12)
        return int((_draw(self._loudness[recording], rng) + 0.5) * BLOCK_SAMPLES)

    @staticmethod
    def _masked(mel: Tensor, rng: np.random.Generator) -> Tensor:
        if rng.random() < 0.3:
            width = rng.integers(1, max(2, mel.shape[1] // 7))
            first = rng.integers(mel.shape[1] - width)
            mel[:, first : first + width] = mel.mean()
        return mel


def _draw(cumulative: Floats, rng: np.random.Generator) -> int:
    return min(int(np.searchsorted(cumulative, rng.random() * cumulative[-1])), len(cumulative) - 1)


def _mixed(first: Sound, second: Sound, under_db: float) -> Sound:
    """The second sound counts fully when within 6 dB of the first, and not at all from 18 dB under it."""
    weight = float(np.interp(under_db, [6, 18], [1, 0]))
    return Sound(
        first.spectrum + second.spectrum * np.float32(10 ** (-under_db / 20)),
        np.maximum(first.presence, weight * second.presence),
        unit(first.features + weight * second.features),
        first.code,
        max(first.unlabelled, weight * second.unlabelled),
    )


def _sampling_odds(sounds: list[Recording], recipe: Recipe) -> Floats:
    """Groups count equally within a label, and a label with ten times the groups is drawn twice as often."""
    if not sounds:
        return np.zeros(0)
    clips = [recording.clip for recording in sounds]
    group_sizes = Counter((clip.label, clip.group) for clip in clips)
    odds = np.array([group_sizes[clip.label, clip.group] ** -0.75 for clip in clips])
    odds *= [SUPPORT_WEIGHT if role_of(clip, recipe) == "support" else 1 for clip in clips]
    _, label_of = np.unique([clip.label for clip in clips], return_inverse=True)
    return np.asarray(odds * np.bincount(label_of, odds)[label_of] ** -0.7)
