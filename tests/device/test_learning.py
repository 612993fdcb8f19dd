import itertools
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from edge_cl import EdgeError, Recognizer
from edge_cl.arrays import unit
from edge_cl.learning.bank import Bank
from edge_cl.learning.drift import compensate
from edge_cl.learning.knowledge import Tally
from edge_cl.model.bundle import EMBEDDED, load_bundle

from sounds import RATE, bell, noise, scene, starts, takes


@pytest.fixture
def other_model(tmp_path):
    replace(load_bundle(EMBEDDED), credits=["another"]).identified().save(tmp_path / "other.bundle")
    return tmp_path / "other.bundle"


def test_only_learning_writes(state, two_rings):
    recognizer = Recognizer()
    recognizer.classify(two_rings)
    list(recognizer.listen(two_rings))
    recognizer.status()
    assert not state.exists()


def test_a_taught_sound_outlives_the_process(taught, two_rings):
    assert Recognizer().classify(two_rings).label == "bell"
    assert Recognizer().status()["taught"] == {"bell": 3}


def test_the_state_does_not_grow_with_the_audio(taught, state):
    taught.enroll_domain("hall", noise(10))
    size = (state / "state.sqlite").stat().st_size
    taught.enroll_domain("hall", noise(120))
    taught.teach("bell", takes(bell(), 10))
    assert (state / "state.sqlite").stat().st_size == size
    assert sorted(path.name for path in state.iterdir()) == ["model.bundle", "state.sqlite"]
    assert state.stat().st_mode & 0o077 == 0


def test_the_order_of_learning_does_not_matter(tmp_path, two_rings):
    first, second = takes(bell(), 2)
    steps = [
        lambda recognizer: recognizer.teach("bell", first),
        lambda recognizer: recognizer.teach("bell", second),
        lambda recognizer: recognizer.enroll_domain("hall", noise(12), {"rain": [noise(2, level=0.1)]}),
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
    tallies = [Tally("cave", label, 5, 5 * there[i]) for i, label in enumerate(bundle.labels[:10])]
    assert Bank(bundle, []).match(there[30])[0][30] < 0.8
    assert Bank(bundle, tallies).match(there[30])[0][30] > 0.9


@pytest.mark.parametrize(
    ("learn", "message"),
    [
        (lambda r: r.teach("hush", [bell(), np.zeros(RATE)]), "silent"),
        (lambda r: r.teach("hush", []), "at least one"),
        (lambda r: r.teach("hush", np.zeros(0)), "no samples"),
        (lambda r: r.teach(" ", bell()), "cannot be a name"),
        (lambda r: r.teach("a\x1b[2J", bell()), "cannot be a name"),
        (lambda r: r.enroll_domain("dog", noise(12)), "both a sound and a domain"),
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


def test_names_stay_text(taught):
    name = "Türklingel'); DROP TABLE tallies; --"
    taught.teach(name, bell())
    assert Recognizer().status()["taught"] == {"bell": 3, name: 1}


def test_what_is_forgotten_is_gone_from_the_file(taught, state):
    taught.teach("secret_sound", noise(2, level=0.1))
    taught.forget("secret_sound")
    assert b"secret_sound" not in (state / "state.sqlite").read_bytes()
    assert Recognizer().status()["taught"] == {"bell": 3}


def test_the_state_keeps_its_own_model(other_model):
    Recognizer(model=other_model).teach("bell", bell())
    model_id = load_bundle(other_model).id
    other_model.unlink()
    assert Recognizer().status()["model"] == model_id
    with pytest.raises(EdgeError, match="was learned with model"):
        Recognizer(model=EMBEDDED)


def test_an_emptied_state_takes_any_model(taught, other_model):
    taught.forget("bell")
    Recognizer(model=other_model).teach("bell", bell())
    assert Recognizer().status()["model"] == load_bundle(other_model).id


def test_two_writers_lose_nothing():
    first, second = Recognizer(), Recognizer()
    first.teach("bell", bell())
    second.teach("bell", bell())
    assert Recognizer().status()["taught"] == {"bell": 2}


def test_a_newer_or_damaged_state_is_refused(taught, state):
    with closing(sqlite3.connect(state / "state.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(EdgeError, match="newer edge-cl"):
        Recognizer()
    (state / "state.sqlite").write_bytes(b"not a database" * 100)
    with pytest.raises(EdgeError, match="cannot use the state"):
        Recognizer()
