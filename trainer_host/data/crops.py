"""LeJEPa's training examples: clips of one length, read from disk batch by batch, and the paper's augmentations."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from trainer_host.data.acoustics import Acoustics, masked
from trainer_host.data.corpus import Corpus, sampling_odds
from trainer_host.data.draws import Draws
from trainer_host.fitting import Fitter


class Crops(Dataset[tuple[Tensor, Tensor]]):
    """A batch depends only on the seed, the task, the `stream` and its number. Each process reads only its rows."""

    def __init__(self, corpus: Corpus, fit: Fitter, stream: int) -> None:
        self._corpus, self._recipe, self._team, self._workers = corpus, fit.run.recipe, fit.team, fit.workers
        self._seed = [self._recipe.seed, fit.task, stream]
        self._odds = np.cumsum(sampling_odds(corpus.sounds, self._recipe))

    def __getitem__(self, number: int) -> tuple[Tensor, Tensor]:
        """Audio at its own level, and label numbers (-1 for none). A short clip lies anywhere in silence."""
        draws, span, labels = self._draws(number, 0), self._recipe.window_samples, self._corpus.labels
        chosen = [self._corpus.sounds[i] for i in np.searchsorted(self._odds[:-1], draws.uniform())]
        starts = (draws.uniform() * [recording.num_samples - span for recording in chosen]).astype(int).tolist()
        audio = np.stack([r.read(start, span) * r.peak for r, start in zip(chosen, starts, strict=True)])
        return torch.from_numpy(audio), torch.tensor(
            [labels.index(r.clip.label) if r.clip.label else -1 for r in chosen]
        )

    def batches(self, numbers: range, acoustics: Acoustics) -> Iterator[tuple[Tensor, Tensor]]:
        """Augmented log-mel frames and label numbers, on the device."""
        recipe = self._recipe
        loader = DataLoader(self, None, sampler=numbers, num_workers=self._workers, generator=torch.Generator())
        for number, batch in zip(numbers, loader, strict=True):
            draws = self._draws(number, 1)
            audio, labels = (part.to(draws.device, non_blocking=True) for part in batch)
            audio = acoustics.with_noise(
                acoustics.in_rooms(audio, recipe.room_chance, draws), recipe.noise_chance, draws
            )
            audio *= draws.column(10 ** (draws.uniform(-recipe.gain_db, recipe.gain_db) / 20))
            mel = acoustics.frontend.compress(acoustics.recorded(audio, draws))
            yield masked(masked(mel, 1, recipe.mask_chance, draws), 2, recipe.mask_chance, draws), labels

    def _draws(self, number: int, purpose: int) -> Draws:
        rng = np.random.default_rng([*self._seed, number, purpose])
        return Draws(rng, self._recipe.batch_size, self._team.device, self._team.rows)
