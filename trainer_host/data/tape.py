"""Recordings end to end on the device, so that a batch of crops is one lookup."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from edge_cl.arrays import Floats
from trainer_host.data.cache import FULL_SCALE, Recording
from trainer_host.data.draws import Draws

BLOCK_SAMPLES = 640  # of a recording's loudness curve
MOST_SAMPLES = 2**30  # 2 GB, or 18 hours at 16 kHz


def _loud_odds(blocks: Floats) -> Floats:
    """Rises to one, steeply where the recording is loud and not at all where it is quiet."""
    level = blocks.reshape(-1, BLOCK_SAMPLES).std(1).astype(float)
    odds = np.cumsum(level * (level >= 0.15 * level.max()) + 1e-12)
    return np.asarray(odds / odds[-1])


def _whole_blocks(recording: Recording) -> Floats:
    return recording.read(0, -(-recording.num_samples // BLOCK_SAMPLES) * BLOCK_SAMPLES)


def loud_moment(recording: Recording, rng: np.random.Generator) -> int:
    return int((np.searchsorted(_loud_odds(_whole_blocks(recording)), rng.random()) + 0.5) * BLOCK_SAMPLES)


def fitting_numbers(recordings: list[Recording], rng: np.random.Generator) -> Floats:
    """Of as many recordings as a tape holds, chosen at random and in their own order."""
    order = rng.permutation(len(recordings))
    ends = np.cumsum([recordings[number].num_samples for number in order])
    return np.sort(order[: max(1, np.searchsorted(ends, MOST_SAMPLES))])


class Tape:
    def __init__(self, recordings: list[Recording], longest_crop: int, device: torch.device) -> None:
        self.lengths = np.array([recording.num_samples for recording in recordings])
        self._first_blocks = np.cumsum([0, *-(-self.lengths // BLOCK_SAMPLES)])
        self._starts = longest_crop + BLOCK_SAMPLES * self._first_blocks
        samples, odds = np.zeros(self._starts[-1] + longest_crop, np.int16), []
        for number, recording in enumerate(recordings):
            audio = _whole_blocks(recording)
            samples[self._starts[number] : self._starts[number + 1]] = np.round(audio * FULL_SCALE)
            odds.append(number + _loud_odds(audio))
        self._samples, self._odds = torch.from_numpy(samples).to(device), np.concatenate(odds)

    def loud_moments(self, numbers: Floats, draws: Draws) -> Floats:
        blocks = np.searchsorted(self._odds, numbers + draws.uniform(1e-9, 1)) - self._first_blocks[numbers]
        return np.asarray((blocks + 0.5) * BLOCK_SAMPLES, int)

    def crops(self, numbers: Floats, origin: Floats, span: int, draws: Draws) -> Tensor:
        """`span` samples from `origin` in each recording. What lies outside it belongs to its neighbours."""
        return self._samples.unfold(0, span, 1)[draws.tensor(self._starts[numbers] + origin)].float()
