"""Each sound gets its own onset, offset and embedding."""

import numpy as np
import pytest

from edge_cl import Recognizer
from edge_cl.detect.segmenter import Segmenter
from edge_cl.learn.examples import example_of
from edge_cl.synth.sounds import Beeper
from edge_cl.web.moments import Moments

from sounds import HOP, RATE, bell, noise, scene, starts, takes

THUD = Beeper((180.0,), 0.2, 0.0, decay_per_s=25.0, overtones=((1.7, 0.6), (2.9, 0.4))).play(1, RATE)
CHIRP = Beeper((2500.0, 3300.0), 0.12, 0.0).play(4, RATE)


def spans(audio):
    return [sound[:2] for sound in Segmenter.of(audio, RATE).sounds()]


@pytest.mark.parametrize("seed", range(8))
def test_a_sound_half_a_second_after_another_is_its_own(seed):
    at = 2 + np.random.default_rng(seed).random()
    first, second = spans(scene(6, {at: THUD, at + 0.5: CHIRP}, seed))
    assert first == pytest.approx((at, at + 0.2), abs=0.12)
    assert second == pytest.approx((at + 0.5, at + 0.98), abs=0.12)


def test_the_beats_of_one_sound_stay_together_until_it_pauses():
    beeps = Beeper((3100.0,), 0.5, 0.5).play(3, RATE)
    assert np.ravel(spans(scene(12, {1: beeps, 7: beeps}))) == pytest.approx([1, 3.5, 7, 9.5], abs=0.1)


@pytest.mark.parametrize("seed", range(4))
def test_steady_noise_holds_no_sound_but_a_faint_tone_is_one(seed):
    assert spans(noise(30, seed)) == []
    assert len(spans(scene(6, {3: CHIRP}, seed, level=0.002))) == 1


def test_what_goes_on_and_on_becomes_the_room():
    segmenter, rises = Segmenter(RATE, HOP), []
    for levels in segmenter.levels(np.append(noise(4.8), noise(24, 1, level=0.1)).reshape(-1, HOP)):
        segmenter.push(levels)
        rises.append(segmenter.rise_db())
    assert min(rises[10:30]) > 25 and rises[-1] < 8


@pytest.mark.parametrize("at", [3.0, 3.17, 3.33])
def test_an_event_tells_when_its_sound_began_and_how_long_it_lasted(taught, at):
    start, end = taught.listen(scene(10, {at: bell()}), only=["bell"])
    assert start.onset == end.onset == pytest.approx(at, abs=0.1)
    assert start.duration <= start.time - start.onset + 0.01
    assert end.duration == pytest.approx(1.4, abs=0.3)


def test_a_long_sound_lasts_as_long_as_it_does():
    recognizer, alarm = Recognizer(), Beeper((1500.0,), 0.5, 0.3)
    recognizer.teach("alarm", takes(alarm.play(4, RATE)))
    _, end = recognizer.listen(scene(50, {2: alarm.play(50, RATE)}), only=["alarm"])
    assert (end.onset, end.duration) == pytest.approx((2, 39.7), abs=1)


@pytest.mark.parametrize("at", [3.0, 3.17, 3.33])
def test_a_row_of_the_page_holds_its_own_sound_and_not_its_neighbour(at):
    recognizer, moments = Recognizer(), Moments()
    recognizer.teach("chirp", takes(CHIRP))
    listener, model = recognizer.listener(only=["chirp"], sensitivity=0.7), recognizer.model
    events = []
    for hop in scene(20 * HOP / RATE, {at: THUD, at + 0.5: CHIRP}).reshape(-1, HOP):
        events += (own := listener.push(hop))
        moments.push(listener, own)
    assert starts(events)[0].onset == pytest.approx(at + 0.5, abs=0.1)
    (row,) = (moment for moment in moments.recent if moment.label)
    chirp, thud = (example_of(list(model.windows(takes(sound, 1), "")), model).embedding for sound in (CHIRP, THUD))
    assert row.example().embedding @ chirp > 0.85
    assert row.example().embedding @ thud < chirp @ thud + 0.1
