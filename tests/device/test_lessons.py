"""The newest lesson wins its own sound, and no lesson quietly costs another."""

import numpy as np
import pytest

from edge_cl import EdgeError, Recognizer
from edge_cl.arrays import unit
from edge_cl.detect.scoring import sudden_scores
from edge_cl.learn.prototypes import bank_of
from edge_cl.learn.records import Record
from edge_cl.model.bundle import EMBEDDED, load_bundle
from edge_cl.synth.sounds import Beeper

from sounds import RATE, bell, noise, replayed, scene, starts, takes

BUZZER = Beeper((1400.0,), 0.06, 0.04).play(20, RATE)


def alarm(hz):
    return Beeper((hz,), 0.5, 0.5).play(3, RATE)


def heard(recognizer, sound, **choices):
    return [event.label for event in starts(recognizer.listen(scene(10, {3.1: sound}), **choices))]


def test_a_sound_taught_under_a_second_name_moves(taught):
    lesson = taught.teach("front door", takes(bell(), 2))
    assert lesson.moved == ("bell",) and "'bell'" in lesson.told("Learned")
    assert taught.status()["taught"] == {"front door": 5}
    assert "front door" in heard(taught, bell())
    taught.undo()
    assert taught.status()["taught"] == {"bell": 3}


@pytest.mark.parametrize("name", ["buzzer", "Noise"])
def test_an_ignored_sound_that_is_taught_is_heard(name):
    recognizer = Recognizer()
    recognizer.ignore("noise", takes(BUZZER))
    assert recognizer.teach(name, takes(BUZZER)).moved == ("noise",)
    assert recognizer.status()["ignored"] == {}
    assert name.lower() in heard(recognizer, BUZZER)


def test_another_sound_moves_nothing(taught):
    assert taught.teach("buzzer", takes(BUZZER)).moved == ()
    assert taught.status()["taught"] == {"bell": 3, "buzzer": 3}


def test_a_new_bell_under_the_old_name_is_heard_and_so_is_the_old(taught):
    for sound in (bell(), bell(), BUZZER):
        taught.teach("bell", takes(sound))
    assert heard(taught, BUZZER, only=["bell"]) == heard(taught, bell(), only=["bell"]) == ["bell"]
    bank = taught.listener().setup.bank
    assert sorted(one.examples for one in bank.prototypes if one.origin == "taught") == [3, 9]


@pytest.mark.parametrize("hz", [2700, 2900, 3000])
def test_ignoring_a_beeper_near_a_taught_alarm_is_refused_or_leaves_it_heard(hz):
    recognizer = Recognizer()
    recognizer.teach("alarm", takes(alarm(3100)))
    try:
        recognizer.ignore("beeper", takes(alarm(hz)))
    except EdgeError as error:
        assert hz > 2700 and "would mask the taught 'alarm'" in str(error)
    for seed in range(4):
        assert starts(recognizer.listen(scene(10, {3 + seed / 9: alarm(3100)}, seed, level=0.01)), "alarm")


def test_a_lesson_that_is_close_to_a_factory_class_is_narrowed_or_says_what_it_costs(state):
    recognizer = Recognizer()
    lesson = recognizer.ignore("next door", takes(replayed("dog", 0)))
    offsets = [one.offset for one in recognizer.listener().setup.bank.prototypes if one.origin == "ignored"]
    assert offsets[0] > 0 or "dog" in lesson.costs
    assert "dog" not in heard(recognizer, replayed("dog", 0))


@pytest.mark.parametrize("seed", range(5))
def test_enrolling_noise_and_ignoring_never_raise_a_score(seed):
    bundle, rng = load_bundle(EMBEDDED), np.random.default_rng(seed)
    known = np.vstack([*bundle.prototypes, bundle.backgrounds])

    def somewhere():
        return unit(known[rng.integers(len(known), size=2)].sum(0) + 0.05 * rng.standard_normal(known.shape[1]))

    records = [
        Record.of("hall", "", [somewhere()]),
        *(Record.of("", f"{n}", [somewhere()], "ignored") for n in range(30)),
    ]
    records += [Record.of("hall", label, [somewhere()], kind) for label in bundle.labels for kind in ("dry", "wet")]
    fresh, used, lowered = bank_of(bundle, []), bank_of(bundle, records), 0
    near = [unit(record.total + 0.3 * somewhere()) for record in records[:31]]
    for embedding in np.array([*near, *(somewhere() for _ in range(200))], "f4"):
        before, after = sudden_scores(fresh, embedding), sudden_scores(used, embedding)
        assert all(after[label] <= before[label] + 1e-5 for label in after.keys() - {""})
        lowered += any(after[label] < before[label] - 0.1 for label in before)
    assert lowered


def test_one_odd_example_does_not_drag_a_class_away():
    bundle = load_bundle(EMBEDDED)
    dog, rain = (unit(bundle.prototypes[:, bundle.labels.index(label)].sum(0)) for label in ("dog", "rain"))
    (adapted,) = (one for one in bank_of(bundle, [Record.of("", "dog", [rain])]).prototypes if one.origin == "adapted")
    assert adapted.vector @ dog > 0.8 and adapted.vector @ rain > dog @ rain + 0.2


def test_a_sound_is_scored_beside_the_talk_and_the_music_that_lead_it():
    bundle = load_bundle(EMBEDDED)
    speech, music, dog = (bundle.prototypes[0, bundle.labels.index(label)] for label in ("speech", "music", "dog"))
    assert sudden_scores(bank_of(bundle, []), unit(speech + music + 0.8 * dog)).keys() == {"speech", "music", "dog"}


def test_a_taught_sound_is_as_sure_as_it_is_right(taught):
    assert taught.classify(scene(4, {1: bell()}, seed=5)).score > 0.9
    assert not taught.classify(noise(4)).confident
