"""Several channels to one. A plain mean cancels inverted stereo, and lets hiss or playback drown the room."""

from __future__ import annotations

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.errors import EdgeError

STEP_S, FADE_S = 0.08, 0.005  # between decisions, a divisor of the hop; from one mix to the next
KEPT = 0.96  # of the covariances at each step, so they remember 2 s
FLOOR_RISE = 10 ** (0.3 * STEP_S)  # 3 dB a second
PEAK_FALL = 10 ** (-0.01 * STEP_S)  # 6 dB a minute
DEAD, FAINT = 1e-12, 1e-8  # powers: -120 and -80 dBFS
AGREEING, WHITE = 0.5, 0.25  # correlations: between two channels; between a channel's successive samples
LIVELY, DROWNING = 10.0, 4.0  # power ratios: of a channel's peak to its floor; of two channels' floors


class Mixer:
    """A stream stage. It decides in fixed steps, each heard before it is mixed, so block sizes change nothing.

    Where most channels agree, they are microphones in one room, and are mixed in phase. Otherwise the quietest
    channel that sounds like a room is the reference, and whatever would drown it is left out.
    """

    _pending: Floats  # less than a step

    def __init__(self, sample_rate: int, channel: int | None = None) -> None:
        """`channel`, counted from 1, is taken alone."""
        self._step, self._channel = round(STEP_S * sample_rate), channel
        self._fade = np.linspace(1, 0, round(FADE_S * sample_rate), dtype=np.float32)
        self._reset(0)

    def push(self, block: Floats) -> Floats:
        """[samples, channels] -> [samples]"""
        count = block.shape[1]
        if count != len(self.weights):
            held = self.finish()
            self._reset(count)
            return np.concatenate([held, self.push(block)]) if len(held) else self.push(block)
        if self._channel or count == 1:
            return block[:, (self._channel or 1) - 1]
        block = np.concatenate([self._pending, block])
        whole = len(block) - len(block) % self._step
        self._pending = block[whole:]
        steps = [self._mixed(block[at : at + self._step]) for at in range(0, whole, self._step)]
        return np.concatenate([block[:0, 0], *steps])

    def finish(self) -> Floats:
        rest, self._pending = self._pending, self._pending[:0]
        return self._mixed(rest) if len(rest) else np.zeros(0, np.float32)

    def _reset(self, count: int) -> None:
        if self._channel and 0 < count < self._channel:
            raise EdgeError(f"there is no channel {self._channel}; the audio has {count}")
        self.weights = (np.arange(1, count + 1) == (self._channel or 1)).astype(np.float32)  # negative if inverted
        self._pending, self._begun = np.zeros((0, count), np.float32), False
        self._covariance, self._lagged = np.zeros((count, count)), np.zeros(count)
        self._floor, self._peak, self._signs = np.full(count, np.inf), np.zeros(count), np.ones(count, np.float32)

    def _mixed(self, step: Floats) -> Floats:
        before, rows = self.weights, np.ascontiguousarray(step.T)
        if (alive := self._hear(rows.astype(np.float64))).any():
            self.weights = self._weights(alive)
        mix: Floats = (self.weights[:, None] * rows).sum(0)
        if self._begun and (before != self.weights).any():
            fade = self._fade[: len(mix)]
            mix[: len(fade)] += fade * ((before - self.weights)[:, None] * rows[:, : len(fade)]).sum(0)
        self._begun = True
        return mix

    def _hear(self, rows: Floats) -> Floats:
        """Updates the statistics, and gives which channels carry anything."""
        rows -= rows.mean(1, keepdims=True)
        covariance = rows @ rows.T
        self._covariance = KEPT * self._covariance + covariance
        self._lagged = KEPT * self._lagged + np.einsum("cs,cs->c", rows[:, 1:], rows[:, :-1])
        power = covariance.diagonal() / rows.shape[1]
        alive: Floats = power > DEAD
        self._floor = np.where(alive, np.minimum(FLOOR_RISE * self._floor, power), self._floor)
        self._peak = np.maximum(PEAK_FALL * self._peak, power)
        return alive

    def _weights(self, alive: Floats) -> Floats:
        energy = self._covariance.diagonal() + DEAD
        correlation = self._covariance / np.sqrt(energy[:, None] * energy)
        agreeing = (np.abs(correlation) > AGREEING) & alive & alive[:, None]
        reference = int(agreeing.sum(1).argmax())
        taken = agreeing[reference]
        if 2 * taken.sum() <= alive.sum():
            lively, white = self._peak > LIVELY * self._floor, np.abs(self._lagged) < WHITE * energy
            doubtful = white | (self._floor < FAINT)
            reference = int(np.lexsort((self._floor, doubtful, ~lively, ~alive))[0])
            hissing = white & ~lively & ~white[reference]
            taken = agreeing[reference] | alive & ~hissing & (self._floor <= DROWNING * self._floor[reference])
        # A polarity is kept through the quiet, in which each microphone has only its own noise.
        partners = agreeing[reference]
        self._signs[partners] = np.sign(correlation[reference, partners]) * self._signs[reference]
        weights: Floats = self._signs * taken / np.float32(taken.sum())
        return weights
