import numpy as np
import pytest

from edge_cl import EdgeError, Recognizer
from edge_cl.detect.choices import Choices
from edge_cl.detect.events import EventTracker
from edge_cl.synth.rooms import recoloured
from edge_cl.synth.sounds import Beeper

from sounds import RATE, bell, scene, starts, takes

TIME = np.arange(20 * RATE) / RATE
WHITE = np.random.default_rng(0).standard_normal(len(TIME))
NOTHING = {
    "silence": np.zeros_like(TIME),
    "dc": np.ones_like(TIME),
    "hum50": np.sin(2 * np.pi * 50 * TIME),
    "hum60": sum(np.sin(2 * np.pi * 60 * n * TIME) / n for n in range(1, 8)),
    "hiss": WHITE,
    "pink": recoloured(WHITE, np.random.default_rng(0), -3, 0),
}


def track(*scores):
    tracker = EventTracker({"dog": 0.7, "cat": 0.7})
    events = [event for hop, heard in enumerate(scores) for event in tracker.push(heard, hop / 2, None)]
    return [(event.type, event.label, event.time) for event in events + tracker.finish(len(scores) / 2)]


def test_a_wavering_score_is_one_event():
    scores = [{"dog": score} for score in (0.5, 0.8, 0.4, 0.9, 0.0, 0.0, 0.8, 0.3, 0.3, 0.3)]
    assert track(*scores, *[{}] * 6) == [("start", "dog", 0.5), ("end", "dog", 6.0)]


def test_sounds_overlap_and_all_end_with_the_stream():
    events = track({"dog": 0.9}, {"dog": 0.9, "cat": 0.8, "cow": 1.0})
    assert events == [("start", "dog", 0), ("start", "cat", 0.5), ("end", "dog", 1), ("end", "cat", 1)]


def test_a_sound_that_is_surest_at_its_beginning_and_its_end_is_one_event():
    assert [kind for kind, *_ in track({"dog": 0.9}, {}, {}, {}, {}, {"dog": 0.9})] == ["start", "end"]


def test_sensitivity_overall_and_per_label():
    limits = Choices(None, ["hen"], 0.8, {"dog": 0.5, "cat": 0.1}).thresholds(["dog", "cat", "cow", "hen"], 0.6)
    assert limits["cow"] < limits["dog"] < limits["cat"]
    assert limits["dog"] == pytest.approx(0.6)
    assert limits["cow"] < 0.3 and limits["cat"] > 0.9
    assert "hen" not in limits


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"sensitivity": float("nan")}, "from 0 to 1"),
        ({"sensitivities": {"dgo": 2}}, "from 0 to 1"),
    ],
)
def test_bad_choices_are_named(choices, message):
    with pytest.raises(EdgeError, match=message):
        Recognizer().listener(**choices)


@pytest.mark.parametrize("level", [1e-4, 3e-3, 0.1])
@pytest.mark.parametrize("kind", NOTHING)
def test_nothing_raises_nothing(kind, level):
    assert list(Recognizer().listen(NOTHING[kind] * level)) == []


@pytest.mark.parametrize("decibels", [-50, -30, -6])
@pytest.mark.parametrize("offset", [0.0, 0.17, 0.33])
def test_level_and_position_do_not_matter(taught, decibels, offset):
    audio = scene(10, {3 + offset: bell()}) * 10 ** (decibels / 20) / 0.05
    (event,) = starts(taught.listen(audio, exclude=["doorbell"]))
    assert event.label == "bell"
    assert 0 < event.time - 3 - offset <= 1.5


def test_a_long_sound_is_one_event():
    recognizer, alarm = Recognizer(), Beeper((3100.0,), 0.5, 0.5)
    recognizer.teach("alarm", takes(alarm.play(3, RATE)))
    start, end = recognizer.listen(scene(50, {2: alarm.play(40, RATE)}), only=["alarm"])
    assert start.time < 4
    assert 42 < end.time < 47


def test_a_taught_beeper_does_not_claim_other_tones():
    recognizer = Recognizer()
    recognizer.teach("alarm", takes(Beeper((3100.0,), 0.5, 0.5).play(3, RATE)))
    others = {2: Beeper((2000.0,), 0.5, 0.5).play(3, RATE), 10: bell(), 16: Beeper((3900.0,), 0.2, 0.1).play(9, RATE)}
    assert list(recognizer.listen(scene(24, others), only=["alarm"])) == []


def test_beepers_that_differ_only_in_pitch_or_rhythm_are_told_apart():
    beepers = {
        "plain": Beeper((1500.0,), 0.5, 0.3).play(4, RATE),
        "higher": Beeper((1900.0,), 0.5, 0.3).play(4, RATE),
        "quicker": Beeper((1500.0,), 0.12, 0.08).play(16, RATE),
    }
    recognizer = Recognizer()
    for label, sound in beepers.items():
        recognizer.teach(label, takes(sound))
    for label, sound in beepers.items():
        assert [event.label for event in starts(recognizer.listen(scene(10, {3.1: sound}), only=beepers))] == [label]
