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
from trainer_host.data.corpus import Corpus, companion_odds, sampling_odds
from trainer_host.data.draws import Draws
from trainer_host.data.tape import Tape, fitting_numbers
from trainer_host.models.backbone import STEPS_PER_FRAME
from trainer_host.recipe import Recipe
from trainer_host.teacher import Teacher

SPEED_STEPS = 5  # each way; few enough for the FFT library to keep a plan for each
SPEEDS_PER_BATCH = 3
LENGTH_SHARES = (0.05, 0.12, 0.28, 0.2, 0.35)
TEACHER_SHARE = 0.2  # of a labelled sound's target
COMPANION_UNDER_DB, OTHER_UNDER_DB = (-9.0, 16.0), (0.0, 24.0)


class Batch(NamedTuple):
    mel: Tensor  # [batch, steps, bands]
    presence: Tensor  # [batch, classes + 1], the background last; all zero where unknown
    features: Tensor  # the teacher's, or zero
    codes: Tensor  # a beeper's, or zero
    unlabelled: Tensor  # [batch, 1]: how present a recording without a label is
    negative: Tensor  # [batch, 1]: whether it holds nothing but companions and noise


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
        # Mostly a window with all the past that the fast weights remember; also the windows that begin a stream.
        window, past = recipe.window_hops, math.ceil(recipe.fast_frames * STEPS_PER_FRAME / recipe.hop_steps)
        self._lengths = [1, window // 2, window, window + past // 3, window + past]
        self._longest = (window + past) * recipe.hop_samples
        self._acoustics = Acoustics(corpus, recipe, device)
        self._beepers = Beepers(recipe.sample_rate, self._longest, recipe.seed, device)
        others = corpus.unlabelled if other_share else []
        self._recordings, odds = corpus.sounds + others, sampling_odds(corpus.sounds, recipe)
        self._odds = np.append(odds * (1 - other_share), [other_share / len(others) for _ in others]) + 1e-12
        self._labels, clips = corpus.class_numbers(self._recordings), [one.clip for one in self._recordings]
        self._beside = np.array([[label in clip.beside for label in corpus.classes] for clip in clips])
        self._companion_odds = companion_odds(self._recordings, recipe)
        self._is_exact = np.array([clip.set in recipe.exact_speed for clip in clips])
        self._loaded = np.zeros(0, int)  # the numbers of the recordings on the tape

    def load(self, epoch: int) -> None:
        """Data that a tape cannot hold takes turns, epoch by epoch."""
        if len(self._loaded) < len(self._recordings):
            self._loaded = fitting_numbers(self._recordings, np.random.default_rng([self.recipe.seed, epoch]))
            longest = 2 * math.ceil(
                self._longest * math.exp(max(self.recipe.speed_range, self.recipe.companion_speed_range))
            )
            vars(self).pop("_tape", None)  # so that two are never in memory
            self._tape = Tape([self._recordings[number] for number in self._loaded], longest, self._device)

    def batch(self, size: int, rng: np.random.Generator) -> Batch:
        """Recorded sounds, then beepers, then companions alone, then nothing but noise."""
        recipe, acoustics, device = self.recipe, self._acoustics, self._device
        span, has_companions = (
            int(rng.choice(self._lengths, p=LENGTH_SHARES)) * recipe.hop_samples,
            self._companion_odds[self._loaded].any(),
        )
        shares = recipe.beeper_share, recipe.companion_share * has_companions, recipe.background_share
        num_beepers, num_alone, num_noises = (math.ceil(size * share) for share in shares)
        num_sounds = max(1, size - num_beepers - num_alone - num_noises)
        sounds, through = self._mixtures(num_sounds, span, rng)
        beeps, codes = self._beepers(span, Draws(rng, num_beepers, device))
        audio = torch.cat([sounds.audio, beeps])
        if has_companions:
            self._hear_through(audio, np.append(through, np.ones(num_beepers, bool)), rng)
        parts = [sounds._replace(audio=audio[:num_sounds]), _targetless(audio[num_sounds:], sounds)]
        parts += self._companions(num_alone, span, rng)
        audio, *targets = (torch.cat(column) for column in zip(*parts, strict=True))
        sounding, idle = Draws(rng, len(audio), device), Draws(rng, num_noises, device)
        audio = acoustics.with_noise(
            acoustics.in_rooms(audio, recipe.room_chance, sounding), recipe.noise_chance, sounding
        )
        audio = torch.cat([audio, acoustics.noise(span, idle) * idle.column(idle.chance(0.95))])
        presence, features, unlabelled = (F.pad(target, (0, 0, 0, num_noises)) for target in targets)
        presence[sounding.count :, -1] = 1
        draws = Draws(rng, len(audio), device)
        mel = masked(acoustics.heard(audio, draws), 2, 0.3, draws)
        codes = F.pad(codes, (0, 0, num_sounds, num_alone + num_noises))
        return Batch(
            mel, presence, features, codes, unlabelled, draws.column(np.arange(len(audio)) >= num_sounds + num_beepers)
        )

    def _mixtures(self, count: int, span: int, rng: np.random.Generator) -> tuple[Sounds, Floats]:
        """Some over another sound; and which rows hold no companion yet."""
        recipe, odds, exact = self.recipe, self._odds[self._loaded], self._is_exact[self._loaded]
        numbers = rng.choice(len(odds), count, p=odds / odds.sum())
        groups = [(own, recipe.speed_range) for own in np.array_split(numbers[~exact[numbers]], SPEEDS_PER_BATCH)]
        groups += [(numbers[exact[numbers]], 0.0)]
        parts = [self._recorded(own, speed_range, span, rng, True) for own, speed_range in groups if len(own)]
        order = rng.permutation(count)
        rows = torch.from_numpy(order).to(self._device, non_blocking=True)
        sounds = Sounds(*(torch.cat(column)[rows] for column in zip(*parts, strict=True)))
        draws, plain = (
            Draws(rng, round(recipe.mix_chance * count), self._device),
            odds * ~self._companion_odds[self._loaded].astype(bool),
        )
        if draws.count and plain.any():
            second = self._recorded(rng.choice(len(odds), draws.count, p=plain / plain.sum()), 0, span, rng, True)
            _mix(Sounds(*(part[: draws.count] for part in sounds)), second, draws.uniform(*OTHER_UNDER_DB), draws)
        played = np.concatenate([own for own, _ in groups])[order]
        return sounds, self._companion_odds[self._loaded[played]] == 0

    def _hear_through(self, audio: Tensor, eligible: Floats, rng: np.random.Generator) -> None:
        """Puts a companion under or over some rows. It goes on throughout, and is no part of their targets."""
        rows = np.flatnonzero(eligible & (rng.random(len(audio)) < self.recipe.companion_chance))
        if parts := self._companions(len(rows), audio.shape[1], rng):
            draws = Draws(rng, len(rows), self._device)
            gain = draws.column(10 ** (-draws.uniform(*COMPANION_UNDER_DB) / 20))
            chosen = draws.tensor(rng.permutation(rows))
            audio[chosen] += torch.cat([part.audio for part in parts]) * gain * self._acoustics.levels(audio[chosen])

    def _companions(self, count: int, span: int, rng: np.random.Generator) -> list[Sounds]:
        """Half of them far higher or lower than they were, as actors, children and singers are."""
        odds, ranges = self._companion_odds[self._loaded], (self.recipe.speed_range, self.recipe.companion_speed_range)
        halves = np.array_split(rng.choice(len(odds), count, p=odds / odds.sum()), 2) if count else []
        return [
            self._recorded(own, most, span, rng, False) for own, most in zip(halves, ranges, strict=False) if len(own)
        ]

    def _recorded(
        self, numbers: Floats, speed_range: float, span: int, rng: np.random.Generator, may_be_cut: bool
    ) -> Sounds:
        """Crops whose last window holds a loud moment of a recording, all played equally fast or slow."""
        recipe, draws = self.recipe, Draws(rng, len(numbers), self._device)
        speed = math.exp(speed_range * rng.integers(-SPEED_STEPS, SPEED_STEPS + 1) / SPEED_STEPS)
        source = fft.next_fast_len(round(span * speed), real=True)
        window = min(source, recipe.window_hops * recipe.hop_samples * source // span)
        start, stop, end, fade = self._stretches(numbers, window, window if may_be_cut else source, draws, may_be_cut)
        audio = self._tape.crops(numbers, end - source, source, draws)
        time = torch.arange(-source, 0, device=self._device)
        audio *= (time >= draws.column(start - end)) * ((draws.column(stop - end) - time) / draws.column(fade)).clamp(
            0, 1
        )
        audio = audio if source == span else torch.fft.irfft(torch.fft.rfft(audio), span)
        audio /= self._acoustics.levels(audio)
        labels = self._labels[self._loaded[numbers]]
        labelled, size = draws.column(1.0 * (labels >= 0)), len(self.corpus.classes)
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

    def _stretches(
        self, numbers: Floats, window: int, filled: int, draws: Draws, may_be_cut: bool
    ) -> tuple[Floats, ...]:
        """In each recording's samples: where the sound starts and stops, where the crop ends, and how long it fades.

        Some sounds have only just begun, which teaches early detection, and some are one bark of many. Most others
        fill the last `filled` samples, if they are long enough.
        """
        moment, length = self._tape.loud_moments(numbers, draws), self._tape.lengths[numbers]
        onset = draws.chance(self.recipe.onset_chance * may_be_cut)
        brief = draws.chance(self.recipe.brief_chance * may_be_cut) & ~onset
        end = moment + (np.where(onset, draws.uniform(0.08, 0.45), draws.uniform(0.1, 0.95)) * window).astype(int)
        inside = (length > window) & draws.chance(0.7 if may_be_cut else 1) & ~onset & ~brief
        end = np.where(inside, end.clip(np.minimum(filled, length), length), end)
        start = np.where(onset | brief, moment - window // 16, 0).clip(0)
        lasting = (np.exp(draws.uniform(math.log(0.08), math.log(0.45))) * window).astype(int)
        stop = np.minimum(np.where(brief, moment + lasting, length), length)
        return start, stop, end, np.where(brief, lasting / 2, 1.0)


def _targetless(audio: Tensor, like: Sounds) -> Sounds:
    return Sounds(audio, *(part.new_zeros(len(audio), part.shape[1]) for part in like[1:]))


def _mix(first: Sounds, second: Sounds, under_db: Floats, draws: Draws) -> None:
    """Into `first`. The second sound counts fully when within 6 dB of the first, and not at all from 18 dB under it."""
    weight = draws.column(np.interp(under_db, [6, 18], [1, 0]))
    first.audio.addcmul_(second.audio, draws.column(10 ** (-under_db / 20)))
    first.presence.clamp_(min=weight * second.presence)
    first.features.copy_(F.normalize(first.features + weight * second.features, dim=1))
    first.unlabelled.clamp_(min=weight * second.unlabelled)
