"""The edge model's training examples: one or two sounds, heard somewhere."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import torch
from scipy import fft
from torch import Tensor
from torch.nn import functional as F

from edge_cl.arrays import Floats
from trainer_host.data.acoustics import Acoustics, masked
from trainer_host.data.beepers import Beepers
from trainer_host.data.corpus import Corpus, sampling_odds
from trainer_host.data.draws import Draws
from trainer_host.data.tape import Tape, fitting_numbers
from trainer_host.recipe import Recipe
from trainer_host.teacher import Teacher

PAST_HOPS = 2  # before the window, in the longest scenes
SPEED_STEPS = 5  # each way; few enough for the FFT library to keep a plan for each
SPEEDS_PER_BATCH = 3
TEACHER_SHARE = 0.2  # of a labelled sound's target
COMPANION_UNDER_DB, OTHER_UNDER_DB = (-8.0, 10.0), (0.0, 24.0)


class Batch(NamedTuple):
    mel: Tensor  # [batch, steps, bands]
    presence: Tensor  # [batch, labels + 1], the background last; all zero where unknown
    features: Tensor  # the teacher's, or zero
    codes: Tensor  # a beeper's, or zero
    unlabelled: Tensor  # [batch, 1]: how present a recording without a label is


class Sounds(NamedTuple):
    audio: Tensor
    presence: Tensor
    features: Tensor
    unlabelled: Tensor


class Scenes:
    def __init__(
        self,
        corpus: Corpus,
        recipe: Recipe,
        device: torch.device,
        teacher: Teacher | None = None,
        other_share: float = 0,
    ) -> None:
        """`other_share` of the recorded sounds come from `corpus.unlabelled`, where replayed ones are put too."""
        self.corpus, self.recipe, self._device, self._teacher = corpus, recipe, device, teacher
        self.feature_size = teacher.size if teacher else 1
        self._longest = (recipe.window_hops + PAST_HOPS) * recipe.hop_samples
        self._acoustics = Acoustics(corpus, recipe, device)
        self._beepers = Beepers(recipe.sample_rate, self._longest, recipe.seed, device)
        others = corpus.unlabelled if other_share else []
        self._recordings, odds = corpus.sounds + others, sampling_odds(corpus.sounds, recipe)
        self._odds = np.append(odds * (1 - other_share), [other_share / len(others) for _ in others]) + 1e-12
        self._labels = np.array([corpus.labels.index(r.clip.label) if r.clip.label else -1 for r in self._recordings])
        self._beside = np.array([[label in r.clip.beside for label in corpus.labels] for r in self._recordings])
        self._is_companion = np.array([recording.clip.label in recipe.companions for recording in self._recordings])
        self._loaded = np.zeros(0, int)  # the numbers of the recordings on the tape

    def load(self, epoch: int) -> None:
        """Data that a tape cannot hold takes turns, epoch by epoch."""
        if len(self._loaded) < len(self._recordings):
            self._loaded = fitting_numbers(self._recordings, np.random.default_rng([self.recipe.seed, epoch]))
            longest = 2 * math.ceil(self._longest * math.exp(self.recipe.speed_range))
            vars(self).pop("_tape", None)  # so that two are never in memory
            self._tape = Tape([self._recordings[number] for number in self._loaded], longest, self._device)

    def batch(self, size: int, rng: np.random.Generator) -> Batch:
        """Recorded sounds, then beepers, then nothing but noise."""
        recipe, acoustics, window = self.recipe, self._acoustics, self.recipe.window_hops
        # Mostly one window; also the partial windows that begin a stream, and a window with a past.
        hops = rng.choice([1, window // 2, window, window + PAST_HOPS], p=[0.04, 0.14, 0.67, 0.15])
        span = int(hops) * recipe.hop_samples
        num_beepers, num_noises = (math.ceil(size * share) for share in (recipe.beeper_share, recipe.background_share))
        num_sounds = max(1, size - num_beepers - num_noises)
        audio, *targets = self._mixtures(num_sounds, span, rng)
        beeps, codes = self._beepers(span, Draws(rng, num_beepers, self._device))
        sounding = Draws(rng, num_sounds + num_beepers, self._device)
        audio = acoustics.in_rooms(torch.cat([audio, beeps]), recipe.room_chance, sounding)
        audio = acoustics.with_noise(audio, recipe.noise_chance, sounding)
        idle = Draws(rng, num_noises, self._device)
        audio = torch.cat([audio, acoustics.noise(span, idle) * idle.column(idle.chance(0.95))])
        presence, features, unlabelled = (F.pad(target, (0, 0, 0, len(audio) - num_sounds)) for target in targets)
        presence[sounding.count :, -1] = 1
        draws = Draws(rng, len(audio), self._device)
        mel = masked(acoustics.heard(audio, draws), 2, 0.3, draws)
        return Batch(mel, presence, features, F.pad(codes, (0, 0, num_sounds, num_noises)), unlabelled)

    def _mixtures(self, count: int, span: int, rng: np.random.Generator) -> Sounds:
        """Some over a companion, which goes on throughout, and some over any other sound."""
        recipe, odds = self.recipe, self._odds[self._loaded]
        shares = np.array_split(np.arange(count), min(count, SPEEDS_PER_BATCH))
        parts = [self._recorded(odds, span, Draws(rng, len(share), self._device), True) for share in shares]
        order = torch.from_numpy(rng.permutation(count)).to(self._device, non_blocking=True)
        sounds, at = Sounds(*(torch.cat(column)[order] for column in zip(*parts, strict=True))), 0
        companions = odds * self._is_companion[self._loaded]
        for chance, own_odds, under_db in (
            (recipe.companion_chance if companions.any() else 0, companions, COMPANION_UNDER_DB),
            (recipe.mix_chance, odds, OTHER_UNDER_DB),
        ):
            draws = Draws(rng, min(round(chance * count), count - at), self._device)
            if draws.count:
                second = self._recorded(own_odds, span, draws, own_odds is odds)
                _mix(Sounds(*(part[at : at + draws.count] for part in sounds)), second, draws.uniform(*under_db), draws)
                at += draws.count
        return sounds

    def _recorded(self, odds: Floats, span: int, draws: Draws, may_be_cut: bool) -> Sounds:
        """Crops whose last window holds a loud moment of a recording, all played equally fast or slow."""
        recipe, numbers = self.recipe, draws.rng.choice(len(odds), draws.count, p=odds / odds.sum())
        speed = math.exp(recipe.speed_range * draws.rng.integers(-SPEED_STEPS, SPEED_STEPS + 1) / SPEED_STEPS)
        source = fft.next_fast_len(round(span * speed), real=True)
        window = min(source, recipe.window_hops * recipe.hop_samples * source // span)
        start, stop, end, fade = self._stretches(numbers, window, draws, may_be_cut)
        audio = self._tape.crops(numbers, end - source, source, draws)
        time = torch.arange(-source, 0, device=self._device)
        audio *= (time >= draws.column(start - end)) * ((draws.column(stop - end) - time) / draws.column(fade)).clamp(
            0, 1
        )
        audio = torch.fft.irfft(torch.fft.rfft(audio), span)
        audio /= self._acoustics.levels(audio)
        labels = self._labels[self._loaded[numbers]]
        labelled, size = draws.column(1.0 * (labels >= 0)), len(self.corpus.labels)
        features, guesses = audio.new_zeros(draws.count, 1), audio.new_zeros(draws.count, size)
        if self._teacher:
            features, guesses = self._teacher.opinions(
                self._loaded[numbers], np.maximum(start, end - window), np.minimum(stop, end), draws
            )
        guesses *= 1 - (1 - TEACHER_SHARE) * labelled
        rest = labelled * (1 - guesses.sum(1, keepdim=True))
        presence = guesses.scatter_add(1, draws.column(labels.clip(0)), rest)
        presence = presence.maximum(draws.tensor(self._beside[self._loaded[numbers]]))
        return Sounds(audio, F.pad(presence, (0, 1)), features, 1 - labelled)

    def _stretches(self, numbers: Floats, window: int, draws: Draws, may_be_cut: bool) -> tuple[Floats, ...]:
        """In each recording's samples: where the sound starts and stops, where the crop ends, and how long it fades.

        Some sounds have only just begun, which teaches early detection, and some are one bark of many.
        """
        moment, length = self._tape.loud_moments(numbers, draws), self._tape.lengths[numbers]
        onset = draws.chance(self.recipe.onset_chance * may_be_cut)
        brief = draws.chance(self.recipe.brief_chance * may_be_cut) & ~onset
        end = moment + (np.where(onset, draws.uniform(0.08, 0.45), draws.uniform(0.1, 0.95)) * window).astype(int)
        inside = (length > window) & draws.chance(0.7 if may_be_cut else 1) & ~onset & ~brief
        end = np.where(inside, end.clip(window, length), end)
        start = np.where(onset | brief, moment - window // 16, 0).clip(0)
        lasting = (np.exp(draws.uniform(math.log(0.08), math.log(0.45))) * window).astype(int)
        stop = np.minimum(np.where(brief, moment + lasting, length), length)
        return start, stop, end, np.where(brief, lasting / 2, 1.0)


def _mix(first: Sounds, second: Sounds, under_db: Floats, draws: Draws) -> None:
    """Into `first`. The second sound counts fully when within 6 dB of the first, and not at all from 18 dB under it."""
    weight = draws.column(np.interp(under_db, [6, 18], [1, 0]))
    first.audio.addcmul_(second.audio, draws.column(10 ** (-under_db / 20)))
    first.presence.clamp_(min=weight * second.presence)
    first.features.copy_(F.normalize(first.features + weight * second.features, dim=1))
    first.unlabelled.clamp_(min=weight * second.unlabelled)
