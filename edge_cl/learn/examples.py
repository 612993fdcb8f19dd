"""Finds the examples of a sound in a recording."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from edge_cl.arrays import Floats, decibels, unit
from edge_cl.audio.inputs import Source
from edge_cl.detect.segmenter import GAP_S, Segmenter
from edge_cl.errors import EdgeError
from edge_cl.model.encoder import SILENT_DB, Window
from edge_cl.model.model import Model

log = logging.getLogger(__name__)
LONGEST_S = 3600
SHORT_S = 6.0  # a recording no longer than this is one example
ROOM_NOISE_DB, ROOM_NOISE_COSINE = -40.0, 0.6
FULL_SCALE, CLIPPED_SHARE = 0.98, 0.005  # of one hop's samples


class Example(NamedTuple):
    embedding: Floats
    onset: Floats
    clipped: bool = False
    only_noise: bool = False  # quiet, steady, and like a room in which nothing happens


def gather_examples(label: str, sources: Iterable[Source], model: Model, noise_counts: bool) -> list[Example]:
    """Unless `noise_counts`, a recording of nothing but a quiet room is left out."""
    found = [(example, name) for blocks, name in sources for example in _find_examples(blocks, name, model)]
    if not found:
        raise EdgeError(f"give at least one example of '{label}'")
    empty = [name for example, name in found if example.only_noise and not noise_counts]
    if len(empty) == len(found):
        raise EdgeError(f"{empty[0]} holds only a quiet room, so nothing was learned; record '{label}' from closer by")
    for name in empty:
        log.warning("Left out %s: it holds only a quiet room.", name)
    return [example for example, _ in found if noise_counts or not example.only_noise]


def _find_examples(blocks: Iterable[Floats], name: str, model: Model) -> list[Example]:
    """Each stretch of sound between long quiets. A steady sound is one example, and digital silence is refused."""
    at_full_scale = 0

    def watched() -> Iterator[Floats]:
        nonlocal at_full_scale
        for block in blocks:
            at_full_scale += int(np.count_nonzero(np.abs(block) >= FULL_SCALE))
            yield block

    windows, segmenter = heard_whole(watched(), name, model)
    loudest_db = decibels(max(window.power for window in windows))
    if loudest_db < SILENT_DB:
        raise EdgeError(f"{name} is silent, so nothing was learned; check the microphone, and record it again")
    sounds, runs = segmenter.sounds(), list[tuple[float, float]]()
    highest_db = max((sound.rise_db for sound in sounds), default=0)
    for onset, offset, rise_db in sounds:
        if rise_db >= highest_db / 2:  # what is far fainter is not the sound
            runs.append((runs.pop()[0] if runs and onset - runs[-1][1] <= GAP_S else onset, offset))
    hops = [(int(onset / model.hop_s), int(offset / model.hop_s)) for onset, offset in runs]
    if not hops or len(windows) * model.hop_s <= SHORT_S:
        spans = [(0, hops[0][0] if hops else 0, len(windows))]
    else:
        spans = [(first, first, last + model.bundle.window_hops) for first, last in hops]
    clipped = at_full_scale > CLIPPED_SHARE * model.bundle.hop_samples
    quiet = not sounds and loudest_db < ROOM_NOISE_DB
    examples = []
    for first, begins, end in spans:
        example = example_of(windows[first:end], model, begins - first)
        only_noise = bool(quiet and model.bundle.backgrounds.dot(example.embedding).max() > ROOM_NOISE_COSINE)
        examples.append(example._replace(clipped=clipped, only_noise=only_noise))
    return examples


def example_of(windows: list[Window], model: Model, begins: int = 0) -> Example:
    """The sound `begins` in that one of the windows."""
    opening = windows[begins : begins + max(1, model.bundle.window_hops // 2)]
    return Example(model.summary(windows).embedding, unit(np.sum([window.embedding for window in opening], 0)))


def heard_whole(blocks: Iterable[Floats], name: str, model: Model) -> tuple[list[Window], Segmenter]:
    """A recording's windows, and a segmenter that remembers all of it."""
    encoder, segmenter, windows = model.encoder(), Segmenter(model.sample_rate, model.bundle.hop_samples, LONGEST_S), []
    for hops in map(encoder.hops, blocks):
        if encoder.num_samples + hops.size > LONGEST_S * model.sample_rate:
            raise EdgeError(f"{name} lasts over an hour; give a shorter recording to learn from")
        windows += encoder.hear(hops)
        for levels in segmenter.levels(hops):
            segmenter.push(levels)
    if not (windows := windows + encoder.finish()):
        raise EdgeError(f"{name} holds no samples")
    return windows, segmenter
