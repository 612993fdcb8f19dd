"""What lies between a sound and the model: a room, noise and a microphone. It works on batches, on the device."""

from __future__ import annotations

import math

import numpy as np
import torch
from scipy import fft
from torch import Tensor
from torch.nn import functional as F

from edge_cl.arrays import Floats
from edge_cl.synth.rooms import recoloured, rms, room_response, room_tone
from trainer_host.data.corpus import Corpus
from trainer_host.data.draws import Draws
from trainer_host.data.stock import Stock
from trainer_host.models.frontend import Frontend
from trainer_host.recipe import Recipe

NOISE_TAKES, NOISE_SECONDS = 240, 6
MADE_UP_ROOMS, ECHO_S = 40, 0.96
LEVEL_DBFS = (-56.0, -4.0)
MOST_KNOTS = 8
OVERDRIVE_DB = (-12.0, 10.0)  # of the loudest half second, over full scale
CODEC_HZ, MU = (3400.0, 3950.0), 255  # G.711


class Acoustics:
    """The corpus's rooms and noise, widened with made-up ones."""

    def __init__(self, corpus: Corpus, recipe: Recipe, device: torch.device) -> None:
        self._corpus, self._recipe, self._rate = corpus, recipe, recipe.sample_rate
        self.frontend, self.echo_samples = (
            Frontend(recipe.mel, recipe.centred_frames).to(device),
            round(ECHO_S * self._rate),
        )
        rng, measured = np.random.default_rng(recipe.seed), [room.read() for room in corpus.rooms]
        rooms = [np.ones(1), *(room[max(0, int(np.argmax(np.abs(room) > 0.1)) - 16) :] for room in measured)]
        rooms += [room_response(self._rate, rng) for _ in range(MADE_UP_ROOMS)]
        padded = np.stack([np.pad(room, (0, self.echo_samples))[: self.echo_samples] for room in rooms])
        self._rooms = torch.from_numpy(padded).float().to(device)  # the first changes nothing
        self._takes = Stock(self._take, NOISE_TAKES, NOISE_SECONDS * self._rate, device)
        bins_hz = np.fft.rfftfreq(recipe.frame_samples, 1 / self._rate)
        self._band_hz = bins_hz[recipe.mel.filters().argmax(0)].clip(min=1)

    def levels(self, audio: Tensor) -> Tensor:
        """[batch, 1]: `edge_cl.synth.rooms.loudest_rms` of each row."""
        block = min(self._rate // 20, audio.shape[1])
        power = torch.linalg.vector_norm(audio.unfold(1, block, block), dim=2).square() / block
        return F.avg_pool1d(F.pad(power, (9, 0))[:, None], 10, 1).amax(2).sqrt() + 1e-9

    def in_rooms(self, audio: Tensor, chance: float, draws: Draws) -> Tensor:
        """As loud as before."""
        size = fft.next_fast_len(audio.shape[1] + self.echo_samples, real=True)
        rooms = self._rooms[draws.tensor(draws.integers(1, len(self._rooms)) * draws.chance(chance))]
        wet: Tensor = torch.fft.irfft(torch.fft.rfft(audio, size) * torch.fft.rfft(rooms, size), size)
        return wet[:, : audio.shape[1]] * (self.levels(audio) / self.levels(wet))

    def noise(self, num_samples: int, draws: Draws) -> Tensor:
        """At about unit level."""
        return self._takes.stretches(draws.integers(0, NOISE_TAKES), num_samples, draws)

    def with_noise(self, audio: Tensor, chance: float, draws: Draws) -> Tensor:
        gain = 10 ** (-draws.uniform(*self._recipe.snr_db) / 20) * draws.chance(chance)
        return audio.addcmul(self.noise(audio.shape[1], draws), self.levels(audio) * draws.column(gain))

    def recorded(self, audio: Tensor, draws: Draws) -> Tensor:
        """Mel power through a random microphone."""
        return self.frontend.power(audio) * draws.tensor(self._microphones(draws)[:, None])

    def played(self, audio: Tensor, draws: Draws) -> Tensor:
        """As `heard`, for a model that takes waveforms."""
        bins_hz = np.fft.rfftfreq(audio.shape[1], 1 / self._rate)
        gains = np.stack([np.interp(bins_hz, self._band_hz, np.sqrt(one)) for one in self._microphones(draws)])
        audio = torch.fft.irfft(torch.fft.rfft(audio) * draws.tensor(gains), audio.shape[1])
        return self._spoilt(self._levelled(audio, draws), draws)[0]

    def _levelled(self, audio: Tensor, draws: Draws) -> Tensor:
        return audio * draws.column(10 ** (draws.uniform(*LEVEL_DBFS) / 20)) / self.levels(audio)

    def _spoilt(self, audio: Tensor, draws: Draws) -> tuple[Tensor, Floats]:
        """Some rows clipped, and some through a camera's codec; and which are either."""
        clipped, coded = draws.chance(self._recipe.clipping_chance), draws.chance(self._recipe.codec_chance)
        drive, after = 10 ** (draws.uniform(*OVERDRIVE_DB) / 20), 10 ** draws.uniform(-2, 2).clip(max=0)
        if clipped.any():
            own = audio[rows := draws.tensor(np.flatnonzero(clipped))]
            audio[rows] = (own * draws.column(drive[clipped]) / self.levels(own)).clamp(-1, 1) * draws.column(
                after[clipped]
            )
        edge_hz = draws.uniform(*CODEC_HZ)
        if coded.any():
            own, size = audio[rows := draws.tensor(np.flatnonzero(coded))], audio.shape[1]
            bins_hz = torch.fft.rfftfreq(size, 1 / self._rate, device=audio.device)
            band = ((draws.column(edge_hz[coded]) - bins_hz) / 150).clamp(0, 1)
            own = torch.fft.irfft(torch.fft.rfft(own) * band, size).clamp(-1, 1)
            steps = ((MU * own.abs()).log1p() * (127 / math.log1p(MU))).round()
            own = own.sign() * (steps * (math.log1p(MU) / 127)).expm1() / MU
            audio[rows] = torch.fft.irfft(torch.fft.rfft(own) * band, size)
        return audio, clipped | coded

    def _microphones(self, draws: Draws) -> Floats:
        """[batch, bands] of gains in power: an uneven response, often with the ends cut off."""
        place = np.linspace(0, 1, len(self._band_hz), endpoint=False) * draws.integers(2, MOST_KNOTS)[:, None]
        knots = draws.normal(MOST_KNOTS) * draws.uniform(0, 5)[:, None]
        below, above = (np.take_along_axis(knots, place.astype(int) + side, 1) for side in (0, 1))
        gain = 10 ** ((below + (above - below) * (place % 1)) / 10)
        low_hz = np.exp(draws.uniform(np.log(50), np.log(450))) * draws.chance(0.45)
        gain /= 1 + (low_hz[:, None] / self._band_hz) ** (2 * draws.integers(1, 5)[:, None])
        # A digital Butterworth filter, which falls to nothing at half the sample rate.
        warped = np.tan(np.pi * np.minimum(self._band_hz / self._rate, 0.499))
        narrowing = draws.chance(0.4) / np.tan(np.pi * draws.uniform(0.17, 0.48))
        gain /= 1 + (warped * narrowing[:, None]) ** (2 * draws.integers(2, 7)[:, None])
        return np.asarray(gain)

    def heard(self, audio: Tensor, draws: Draws) -> Tensor:
        """Log-mel frames at a random level, half of them with the electronics' own hiss, which no filter removes."""
        audio, spoilt = self._spoilt(self._levelled(audio, draws), draws)
        last = spoilt & draws.chance(0.6)  # nothing filters it, or adds to it, afterwards
        power = self.frontend.power(audio) * draws.tensor(np.where(last[:, None], 1, self._microphones(draws))[:, None])
        hiss = draws.tensor((10 ** draws.uniform(-12, -8.5) * (draws.chance(0.5) & ~last))[:, None, None])
        source = torch.Generator(draws.device).manual_seed(int(draws.rng.integers(2**62)))
        flicker = -torch.rand(power.shape, generator=source, device=draws.device).neg().log1p()
        return self.frontend.compress(power.addcmul(flicker, hiss))

    def _take(self, index: int) -> Floats:
        return noise_take(
            self._corpus, NOISE_SECONDS * self._rate, self._rate, np.random.default_rng([self._recipe.seed, index])
        )


def noise_take(corpus: Corpus, size: int, rate: int, rng: np.random.Generator) -> Floats:
    """Room tone, mostly under some of the corpus's noise, at about unit level."""
    take = room_tone(size, rate, rng)
    if corpus.noise and rng.random() < 0.65:
        source = corpus.noise[rng.integers(len(corpus.noise))]
        length = fft.next_fast_len(int(size * np.exp(rng.uniform(-0.4, 0.4))), real=True)
        count = min(length, source.num_samples)
        piece = np.resize(source.read(int(rng.integers(source.num_samples - count + 1)), count), length)
        recorded = recoloured(fft.irfft(fft.rfft(piece), size), rng, rng.normal(0, 1.2), rng.uniform(0, 4))
        take = recorded + take * np.float32(10 ** rng.uniform(-2, -0.3))
        if source.clip.span and rng.random() < 0.5:  # the gaps of the user's own recordings are also heard as they are
            take = np.resize(piece, size) / (rms(piece) + 1e-6)
    return take


def masked(mel: Tensor, axis: int, chance: float, draws: Draws) -> Tensor:
    """SpecAugment: up to a seventh of the steps (axis 1) or of the bands (axis 2) becomes the row's mean."""
    size = mel.shape[axis]
    width = draws.integers(1, max(2, size // 7)) * draws.chance(chance)
    offset = np.arange(size) - (draws.uniform() * (size - width)).astype(int)[:, None]
    hidden = draws.tensor((offset >= 0) & (offset < width[:, None])).unsqueeze(3 - axis)
    return torch.where(hidden, mel.mean((1, 2), keepdim=True), mel)
