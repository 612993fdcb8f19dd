import itertools

import numpy as np
import pytest

from edge_cl import EdgeError, Recognizer
from edge_cl.arrays import unit
from edge_cl.learn.drift import compensate
from edge_cl.learn.prototypes import bank_of
from edge_cl.learn.records import Record
from edge_cl.model.bundle import EMBEDDED, load_bundle
from edge_cl.model.generator import Generator
from edge_cl.state.store import Store
from edge_cl.synth.sounds import Beeper
from edge_cl.synth.vocoder import Vocoder
from trainer_host.synthesis.devices import random_device

from sounds import RATE, bell, noise, replayed, scene, starts, takes

ALARM = Beeper((3100.0,), 0.5, 0.5).play(3, RATE)
MICROWAVE = Beeper((2050.0,), 0.6, 0.4).play(3, RATE)


def test_a_taught_sound_outlives_the_process(taught, two_rings):
    assert Recognizer().classify(two_rings).label == "bell"
    assert Recognizer().status()["taught"] == {"bell": 3}


def test_the_order_of_learning_does_not_matter(tmp_path, two_rings):
    first, second = takes(bell(), 2)
    steps = [
        lambda recognizer: recognizer.teach("bell", first),
        lambda recognizer: recognizer.teach("bell", second),
        lambda recognizer: recognizer.enroll_domain("hall", examples={"rain": [noise(2, level=0.1)]}),
    ]
    heard = set()
    for number, order in enumerate(itertools.permutations(steps)):
        recognizer = Recognizer(tmp_path / str(number))
        for step in order:
            step(recognizer)
        heard.add(tuple(recognizer.listen(two_rings)))
    assert len(heard) == 1
    assert starts(heard.pop(), "bell")


def test_several_recordings_of_a_place_add_up(tmp_path):
    one, two = Recognizer(tmp_path / "one"), Recognizer(tmp_path / "two")
    one.enroll_domain("hall", [noise(12)])
    two.enroll_domain("hall", [noise(12), noise(12)])
    assert two.status()["domains"]["hall"]["background_s"] == 2 * one.status()["domains"]["hall"]["background_s"]


def test_a_sound_during_enrolment_is_still_heard_afterwards(taught, two_rings):
    taught.enroll_domain("hall", scene(30, dict.fromkeys(range(1, 28, 7), bell())))
    assert [event.domain for event in starts(taught.listen(two_rings), "bell")] == ["hall", "hall"]


def test_labelled_clips_claim_their_sound_in_a_domain():
    recognizer = Recognizer()
    recognizer.enroll_domain("farm", examples={"cow": takes(bell(), 5)})
    assert recognizer.classify(scene(4, {1: bell()})).label == "cow"


def test_drift_follows_equations_9_to_11():
    rng = np.random.default_rng(0)
    prototypes, old, new = (unit(rng.standard_normal((count, 8))) for count in (3, 5, 5))
    for prototype, moved in zip(prototypes, compensate(prototypes, old, new), strict=True):
        weights = np.exp(-np.square(prototype - old).sum(1) / (2 * old.var(0).sum()))
        np.testing.assert_allclose(moved, unit(prototype + weights / weights.sum() @ (new - old)))


def test_a_domain_shifts_the_classes_it_gave_no_example_of():
    bundle = load_bundle(EMBEDDED)
    shift = unit(np.random.default_rng(0).standard_normal(bundle.prototypes.shape[2]))
    there = unit(unit(bundle.prototypes.sum(0)) + shift).astype(np.float32)
    records = [Record("cave", label, 5, 5 * there[i]) for i, label in enumerate(bundle.labels[:10])]
    assert bank_of(bundle, []).match(there[30])[0][30] < 0.8
    assert bank_of(bundle, records).match(there[30])[0][30] > bank_of(bundle, []).match(there[30])[0][30] + 0.1


@pytest.mark.parametrize(
    ("learn", "message"),
    [
        (lambda r: r.teach("hush", [bell(), np.zeros(RATE)]), "silent"),
        (lambda r: r.teach("hush", [noise(3), noise(9, seed=1)]), "only a quiet room"),
        (lambda r: r.ignore("Bell", bell()), "both a sound and an ignored sound"),
        (lambda r: r.ignore("chime", takes(bell())), "would mask the taught 'bell'"),
        (lambda r: r.teach("hush", []), "at least one"),
        (lambda r: r.teach("hush", np.zeros(0)), "no samples"),
        (lambda r: r.teach(" ", bell()), "cannot be a name"),
        (lambda r: r.teach("a\x1b[2J", bell()), "cannot be a name"),
        (lambda r: r.enroll_domain("bell", noise(12)), "both a sound and a domain"),
        (lambda r: r.enroll_domain("hall", examples={"hall": [bell()]}), "both a sound and a domain"),
        (lambda r: r.enroll_domain("hall", noise(5)), "needs 10 s"),
        (lambda r: r.enroll_domain("hall", np.zeros(12 * RATE)), "muted"),
        (lambda r: r.forget("dog"), "nothing was learned"),
    ],
)
def test_a_refusal_changes_nothing(taught, learn, message):
    before = taught.status()
    with pytest.raises(EdgeError, match=message):
        learn(taught)
    assert Recognizer().status() == before


@pytest.mark.parametrize("count", [1, 5])
def test_one_to_five_examples_are_enough(two_rings, count):
    recognizer = Recognizer()
    lesson = recognizer.teach("bell", takes(bell(), count))
    assert (lesson.examples, lesson.clipped, lesson.moved) == (count, False, ())
    assert len(starts(recognizer.listen(two_rings), "bell")) == 2


def test_a_long_recording_gives_each_of_its_examples(two_rings):
    recognizer = Recognizer()
    assert recognizer.teach("bell", scene(60, dict.fromkeys((5, 11.3, 30, 52.1), bell()), seed=7)).examples == 4
    assert len(starts(recognizer.listen(two_rings), "bell")) == 2


def test_a_take_of_the_empty_room_is_left_out():
    assert Recognizer().teach("bell", [*takes(bell(), 2), noise(4)]).examples == 2


def test_clipping_and_the_label_that_a_sound_had_are_reported():
    assert Recognizer().teach("loud", np.clip(100 * takes(ALARM)[0], -1, 1)).clipped
    lesson = Recognizer().teach("rex", takes(replayed("dog", 0)))
    assert (lesson.clipped, lesson.resembles) == (False, "dog")
    assert "dog" in lesson.warnings[0]


def test_ignoring_the_microwave_leaves_the_alarm_and_the_timer():
    recognizer, timer = Recognizer(), Beeper((2050.0,), 0.1, 0.1).play(12, RATE)
    recognizer.teach("alarm", takes(ALARM))
    recognizer.teach("timer", takes(timer))
    day = scene(30, {2.1: MICROWAVE, 12.2: ALARM, 22.3: timer})
    assert starts(recognizer.listen(day[: 10 * RATE]))
    recognizer.ignore("microwave", takes(MICROWAVE))
    assert [event.label for event in starts(recognizer.listen(day)) if event.onset < 10] == []
    assert [event.label for event in starts(recognizer.listen(day, only=["alarm", "timer"]))] == ["alarm", "timer"]
    assert recognizer.classify(MICROWAVE).label != "microwave"
    assert not recognizer.classify(takes(MICROWAVE)[0]).confident


def test_ignoring_one_sound_leaves_its_class_working():
    recognizer = Recognizer()
    scenes = [scene(10, {3: random_device("doorbell", np.random.default_rng(n))}) for n in range(12)]
    first, *others = (one for one in scenes if starts(recognizer.listen(one), "doorbell"))
    recognizer.ignore("next door", first[2 * RATE : 8 * RATE])
    assert not starts(recognizer.listen(first))
    assert sum(bool(starts(recognizer.listen(one), "doorbell")) for one in others) >= 0.7 * len(others) > 4


def test_force_masks_a_taught_sound(taught, two_rings):
    taught.ignore("chime", takes(bell()), force=True)
    assert not starts(taught.listen(two_rings))


def test_a_place_is_not_enrolled_while_a_taught_alarm_sounds():
    recognizer, alarm = Recognizer(), Beeper((3100.0,), 0.5, 0.5).play(14, RATE)
    recognizer.teach("alarm", takes(ALARM))
    with pytest.raises(EdgeError, match="would mask the taught 'alarm'"):
        recognizer.enroll_domain("hall", scene(14, {0: alarm}))


def test_a_places_own_noise_stops_raising_events_but_not_when_it_is_switched_on():
    recognizer, rng = Recognizer(), np.random.default_rng(0)
    generator = Generator.unpacked(load_bundle(EMBEDDED).generator)
    shape = np.tile(generator.sample(recognizer.labels.index("crickets"), rng), (8, 1))
    first, second = (Vocoder(load_bundle(EMBEDDED).mel)(shape, rng) for _ in range(2))
    assert starts(recognizer.listen(second), "crickets")
    recognizer.enroll_domain("garden", first)
    assert not starts(recognizer.listen(second))
    assert starts(recognizer.listen(scene(22, {6: second})), "crickets")


@pytest.mark.parametrize("taught_first", [True, False])
def test_a_place_shifts_every_class_and_every_taught_sound(state, taught_first):
    recognizer, hiss = Recognizer(), 0.01 * np.random.default_rng(0).standard_normal(20 * RATE)
    steps = [lambda: recognizer.teach("bell", bell()), lambda: recognizer.enroll_domain("plant", hiss)]
    for step in steps if taught_first else reversed(steps):
        step()
    bundle, records = load_bundle(EMBEDDED), Store(state).read().records
    prototypes = bank_of(bundle, records, for_clips=True).prototypes
    shifted = [prototype for prototype in prototypes if prototype.by_replay]
    assert [prototype.label for prototype in shifted] == [*bundle.labels, "bell"]
    dry, wet = (unit(np.stack([record.total for record in records if record.kind == kind])) for kind in ("dry", "wet"))
    before = np.vstack(
        [unit(bundle.prototypes.sum(0)), *(unit(record.total) for record in records if record.label == "bell")]
    )
    moves = np.stack([prototype.vector for prototype in shifted]) - before
    assert (unit(moves) @ unit((wet - dry).mean(0)) > 0.3).all()


def test_only_the_likeliest_places_set_is_scored_and_it_is_the_right_one():
    bundle, rng = load_bundle(EMBEDDED), np.random.default_rng(0)
    means = unit(bundle.prototypes.sum(0))
    places = [unit(means + unit(rng.standard_normal(means.shape[1]))).astype("f4") for _ in range(20)]
    records = [
        Record(f"place {number:02}", label, 1, side[i], kind)
        for number, there in enumerate(places)
        for kind, side in (("dry", means), ("wet", there))
        for i, label in enumerate(bundle.labels)
    ]
    bank = bank_of(bundle, records, for_clips=True)
    for number, there in enumerate(places):
        match = bank.match(there[number])
        nearest = bank.prototypes[bank.nearest(match, int(match.similarities.argmax()))]
        assert (nearest.domain, nearest.label) == (f"place {number:02}", bundle.labels[number])
        assert len(match.by_shifted) == len(bundle.labels)
