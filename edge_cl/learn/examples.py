"""Finds the examples of a sound in a recording."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from edge_cl.arrays import Floats, decibels, unit
from edge_cl.audio.inputs import Source
from edge_cl.errors import EdgeError
from edge_cl.learn.summaries import SILENT_DB
from edge_cl.model.encoder import Window
from edge_cl.model.model import Model

log = logging.getLogger(__name__)
LONGEST_S = 3600
RISE_DB = 6.0  # over the recording's quiet, at which a sound begins
RANGE_DB = 25.0  # what lies this far under the loudest moment is not the sound
GAP_S = 2.0  # of quiet between two examples
SHORT_S = 6.0  # a recording no longer than this is one example
ONSET_S = 0.96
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

    windows = recording_windows(watched(), name, model)
    levels = np.array([decibels(window.power) for window in windows])
    if levels.max() < SILENT_DB:
        raise EdgeError(f"{name} is silent, so nothing was learned; check the microphone, and record it again")
    loud = np.flatnonzero(levels >= max(np.percentile(levels, 10) + RISE_DB, levels.max() - RANGE_DB))
    runs = np.split(loud, np.flatnonzero(np.diff(loud) > GAP_S / model.hop_s) + 1)
    if not len(loud) or len(windows) * model.hop_s <= SHORT_S:
        spans = [(0, loud[0] if len(loud) else 0, len(windows))]
    else:
        spans = [(run[0], run[0], run[-1] + model.bundle.window_hops) for run in runs]
    clipped = at_full_scale > CLIPPED_SHARE * model.bundle.hop_samples
    quiet = not len(loud) and levels.max() < ROOM_NOISE_DB
    examples = []
    for first, begins, end in spans:
        example = example_of(windows[first:end], model, begins - first)
        only_noise = bool(quiet and model.bundle.backgrounds.dot(example.embedding).max() > ROOM_NOISE_COSINE)
        examples.append(example._replace(clipped=clipped, only_noise=only_noise))
    return examples


def example_of(windows: list[Window], model: Model, begins: int = 0) -> Example:
    """The sound `begins` in that one of the windows."""
    opening = windows[begins : begins + max(1, round(ONSET_S / model.hop_s))]
    return Example(model.summary(windows).embedding, unit(np.sum([window.embedding for window in opening], 0)))


def recording_windows(blocks: Iterable[Floats], name: str, model: Model) -> list[Window]:
    windows = []
    for window in model.windows(blocks, name):
        if window.end_sample > LONGEST_S * model.sample_rate:
            raise EdgeError(f"{name} lasts over an hour; give a shorter recording to learn from")
        windows.append(window)
    return windows
