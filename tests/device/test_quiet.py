"""The model rests in a steady room, and that changes no event."""

import numpy as np
import pytest

from edge_cl.detect.quiet import QuietGate
from edge_cl.detect.segmenter import Segmenter
from edge_cl.model.encoder import Stateful
from edge_cl.synth.rooms import room_tone

from sounds import HOP, RATE, bell, replayed, scene, starts


@pytest.fixture
def heard(monkeypatch):
    """The sizes of the backbone's batches."""
    sizes, call = [], Stateful.__call__
    monkeypatch.setattr(Stateful, "__call__", lambda self, hops: sizes.append(len(hops)) or call(self, hops))
    return sizes


@pytest.mark.parametrize("seed", range(4))
def test_the_model_rests_in_room_tone(taught, heard, seed):
    audio = 0.003 * room_tone(600 * HOP, RATE, np.random.default_rng(seed))
    assert list(taught.listen(audio, only=["bell", "dog"])) == []
    assert sum(heard) < 150


@pytest.mark.parametrize("level", [0.05, 0.01, 0.001])
def test_resting_changes_no_event(taught, heard, monkeypatch, level):
    """The faintest bell lies 10 dB under the noise."""
    audio = scene(130, {30.1: bell(), 65.3: replayed("dog", 0), 100.7: bell()}, level=level)
    events, when_resting = list(taught.listen(audio)), sum(heard)
    assert list(taught.listen(np.array_split(audio, 777))) == events
    monkeypatch.setattr(QuietGate, "blocks", lambda *_: False)
    always = list(taught.listen(audio))
    assert [(e.type, e.label) for e in events] == [(e.type, e.label) for e in always]
    assert [e.time for e in events] == pytest.approx([e.time for e in always], abs=0.5)
    assert when_resting < 0.7 * len(audio) / HOP
    assert level < 0.01 or len(starts(events, "bell")) == 2


@pytest.mark.parametrize("at", [0, 640, 1280, HOP - 1])
def test_a_click_anywhere_in_a_hop_opens_the_gate(at):
    hops, gate, segmenter = scene(18 * HOP / RATE, {}).reshape(-1, HOP), QuietGate(), Segmenter(RATE, HOP)
    hops[17, max(0, at - 16) : at + 16] += 0.3 * np.resize([1, -1, -1], len(hops[17, max(0, at - 16) : at + 16]))
    *calm, quiet, click = segmenter.levels(hops)
    for levels in calm:
        gate.note(levels, calm=True)
    assert gate.blocks(quiet)
    assert not gate.blocks(click)
