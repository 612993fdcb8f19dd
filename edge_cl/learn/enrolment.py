"""A place with no labels: what nothing sounds like there, and how it changes every class."""

from __future__ import annotations

import zlib
from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from edge_cl.arrays import Floats, unit
from edge_cl.audio.inputs import Source
from edge_cl.detect.segmenter import RISE_DB
from edge_cl.errors import EdgeError
from edge_cl.learn.examples import heard_whole
from edge_cl.learn.records import BACKGROUND, Record
from edge_cl.model.encoder import Window
from edge_cl.model.model import Model
from edge_cl.synth.replay import Replay
from edge_cl.synth.rooms import Rooms

SHORTEST_PLACE_S = 10
KEPT_S = 60  # of the newest audio, in memory, as the noise under the replayed sounds
QUIETEST_SHARE, TYPICAL_COSINE = 0.1, 0.7
OPENINGS, OPENING_HOPS = 8, 2
REPLAYS = 160  # in all, shared evenly among the labels


def place_records(domain: str, sources: Iterable[Source], model: Model, with_anchors: bool = True) -> list[Record]:
    heard = [_hear_place(domain, blocks, name, model) for blocks, name in sources]
    records, noises = [record for record, _ in heard], [noise for _, own in heard for noise in own]
    if noises:
        openings = [
            list(model.windows([noise], domain))[:OPENING_HOPS] for noise in noises[:: 1 + len(noises) // OPENINGS]
        ]
        records.append(Record.of(domain, BACKGROUND, [w.embedding for own in openings for w in own], "opening"))
        records += _drift_anchors(domain, noises, model) if with_anchors else []
    return records


def _hear_place(domain: str, blocks: Iterable[Floats], name: str, model: Model) -> tuple[Record, list[Floats]]:
    """The record of the place's own noise, and some stretches of that noise."""
    newest: deque[Floats] = deque()
    kept, span = 0, model.bundle.window_hops * model.bundle.hop_samples

    def remembered() -> Iterator[Floats]:
        nonlocal kept
        for block in blocks:
            newest.append(block.copy())  # a source may reuse its buffer
            kept += len(block)
            while kept - len(newest[0]) > KEPT_S * model.sample_rate:
                kept -= len(newest.popleft())
            yield block

    windows, segmenter = heard_whole(remembered(), name, model)
    if (seconds := windows[-1].end_sample / model.sample_rate) < SHORTEST_PLACE_S - 0.05:
        raise EdgeError(f"{name} lasts {seconds:.1f} s; a place needs {SHORTEST_PLACE_S} s, better 30")
    if not (quiet := _quiet_windows(windows[:-1], segmenter.rises_db(), model.bundle.window_hops)):
        raise EdgeError(f"{name} is digital silence; check that the microphone is not muted")
    audio, offset = np.concatenate(newest), windows[-1].end_sample - kept
    ends = [window.end_sample - offset for window in quiet]
    noises = [audio[end - span : end] for end in ends if end >= span]
    return Record.of(domain, BACKGROUND, [window.embedding for window in quiet]), noises


def _quiet_windows(windows: list[Window], rises_db: Floats, window_hops: int) -> list[Window]:
    """Whole windows in which nothing rises over the room, and livelier ones of the same kind. No passing sound."""
    whole = [at for at in range(window_hops, len(windows)) if windows[at].power > 0]
    if not whole:
        return []
    rises = np.array([rises_db[at - window_hops + 1 : at + 1].max() for at in whole])
    quiet = rises <= max(RISE_DB, np.quantile(rises, QUIETEST_SHARE))
    embeddings = np.stack([windows[at].embedding for at in whole])
    typical = embeddings.dot(unit(embeddings[quiet].sum(0))) >= TYPICAL_COSINE
    return [windows[at] for at, kept in zip(whole, quiet | typical, strict=True) if kept]


def _drift_anchors(domain: str, noises: list[Floats], model: Model) -> Iterator[Record]:
    """Each factory class, replayed as it is and over the place's noise. Only the difference between the two is used."""
    if not model.bundle.generator:
        return
    rng = np.random.default_rng(zlib.crc32(noises[0].tobytes()))
    replay, places = Replay(model.bundle, rng), Rooms(model.sample_rate, rng, noises)
    for number, label in enumerate(replay.labels):
        sounds = [replay(number) for _ in range(max(1, REPLAYS // len(replay.labels)))]
        yield Record.of(domain, label, [model.embed(sound) for sound in sounds], "dry")
        yield Record.of(domain, label, [model.embed(places(sound)) for sound in sounds], "wet")
