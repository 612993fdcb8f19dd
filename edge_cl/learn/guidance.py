"""Guided recording from live audio. Every cue is visible, so that it works without hearing."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from edge_cl.arrays import Floats, decibels
from edge_cl.detect.segmenter import Segmenter
from edge_cl.errors import EdgeError

BLOCK_S = 0.1
PAUSE_S = 2.0  # before each take; it also measures the room


class Guide(Protocol):
    def say(self, cue: str) -> None: ...

    def meter(self, step: str, done: float, left_s: float, level_db: float) -> None:
        """`step` is `get ready`, `recording` or `listening`, and `done` runs from 0 to 1."""


def place_recording(blocks: Iterator[Floats], sample_rate: int, seconds: float, guide: Guide) -> Iterator[Floats]:
    guide.say(f"Leave the place as it usually sounds, for {seconds:g} s. No audio is stored.")
    yield from _metered(blocks, sample_rate, seconds, "listening", guide)


def takes_of_a_sound(
    blocks: Iterator[Floats], sample_rate: int, takes: int, seconds: float, guide: Guide
) -> Iterator[list[Floats]]:
    caught = 0
    for _ in range(2 * takes):
        guide.say(f"Example {caught + 1} of {takes}: get ready.")
        pause = list(_metered(blocks, sample_rate, PAUSE_S, "get ready", guide))
        guide.say("Make the sound now.")
        take = list(_metered(blocks, sample_rate, seconds, "recording", guide))
        sounds = Segmenter.of(np.concatenate([*pause, *take]), sample_rate).sounds()
        if not any(sound.offset > PAUSE_S for sound in sounds):
            guide.say("Nothing rose above the room's noise.")
            continue
        caught += 1
        guide.say(f"Caught example {caught} of {takes}.")
        yield take
        if caught == takes:
            return
    raise EdgeError("too few examples were heard, so nothing was learned; move closer, and keep the pauses quiet")


def _metered(blocks: Iterator[Floats], sample_rate: int, seconds: float, step: str, guide: Guide) -> Iterator[Floats]:
    left = total = round(seconds * sample_rate)
    for block in filter(len, blocks):
        yield block[:left]
        left = max(0, left - len(block))
        guide.meter(step, 1 - left / total, left / sample_rate, decibels(float(block.var())))
        if not left:
            return
