"""Moving to another model. Here that is the embedded one behind another front end, which changes its embeddings."""

from dataclasses import replace

import numpy as np
import pytest

from edge_cl import EdgeError, Recognizer
from edge_cl.arrays import unit
from edge_cl.learn import update as migration
from edge_cl.learn.transfer import Transfer
from edge_cl.model.bundle import EMBEDDED, Map, load_bundle
from edge_cl.state.store import Store

from command import failure, run
from sounds import RATE, bell, noise, scene, starts, takes, write

FEW_SOUNDS = "from edge_cl.learn import update as migration; migration.MADE_UP_SOUNDS = 300"


@pytest.fixture(autouse=True)
def few_sounds(monkeypatch):
    monkeypatch.setattr(migration, "MADE_UP_SOUNDS", 300)


def variant(file, **mel):
    bundle = load_bundle(EMBEDDED)
    replace(bundle, mel=replace(bundle.mel, **mel), credits=[file.name]).identified().save(file)
    return file


def test_a_transfer_finds_a_rotation_that_drift_alone_cannot():
    rng = np.random.default_rng(0)
    old, unseen = (unit(rng.standard_normal((count, 16))) for count in (200, 5))
    rotation = np.linalg.qr(rng.standard_normal((24, 16)))[0].T
    assert ((Transfer.fit(old, old @ rotation)(unseen) * (unseen @ rotation)).sum(1) > 0.99).all()


def test_update_carries_everything_and_undo_brings_the_old_model_back(taught, state, tmp_path, two_rings):
    taught.enroll_domain("hall", noise(11))
    taught.ignore("hiss", np.random.default_rng(0).standard_normal(2 * RATE) / 10)
    new, before, saved = variant(tmp_path / "new", low_hz=200), taught.status(), Store(state).read()
    listener, events = taught.listener(sensitivity=0.7), list(taught.listen(two_rings))
    write(tmp_path / "audio" / "day.wav", scene(48, dict.fromkeys(range(1, 46, 4), bell())))
    assert "edge-cl update" in failure("listen", "-", "--model", new)
    assert "Moved to model" in run("update", new, "--from", tmp_path / "audio", prelude=FEW_SOUNDS).stdout
    after = Recognizer().status()
    assert after["model"] == load_bundle(new).id
    assert all(after[key] == before[key] for key in ("taught", "ignored", "domains"))
    assert [(e.label, e.domain) for e in starts(listener.push(two_rings), "bell")] == [("bell", "hall")] * 2

    Recognizer(tmp_path / "again", new).teach("bell", takes(bell()))
    again, old, carried = (
        next(unit(record.total) for record in records if record.label == "bell")
        for records in (Store(tmp_path / "again").read().records, saved.records, Store(state).read().records)
    )
    assert carried @ again > old @ again

    new.unlink()
    run("undo")
    assert Recognizer().status() == before
    assert list(Recognizer().listen(two_rings)) == events


def test_the_sounds_that_a_map_cannot_carry_are_named_and_nothing_changes(taught, state, tmp_path):
    taught.teach("hiss", np.random.default_rng(0).standard_normal(2 * RATE) / 10)
    bundle, before = load_bundle(EMBEDDED), taught.status()
    (own,) = (unit(record.total) for record in Store(state).read().records if record.label == "bell")
    blind = Map(np.eye(len(own), dtype="f4") - 0.6 * np.outer(own, own), 0.9)
    replace(bundle, mel=replace(bundle.mel, low_hz=51), maps={bundle.id: blind}).identified().save(tmp_path / "new")
    with pytest.raises(EdgeError, match="would lose the taught 'bell', so"):
        taught.update(tmp_path / "new")
    assert Recognizer().status() == before
    assert taught.update(tmp_path / "new", force=True) == 0.9


def test_a_poor_transfer_changes_nothing(taught, tmp_path):
    before = taught.status()
    with pytest.raises(EdgeError, match="is poor"):
        taught.update(variant(tmp_path / "deaf", floor_db=-10), force=True)
    assert Recognizer().status() == before


def test_an_update_that_would_mask_a_taught_sound_is_refused(taught, state, tmp_path):
    bundle, (record,) = load_bundle(EMBEDDED), Store(state).read().records
    replace(bundle, backgrounds=np.vstack([bundle.backgrounds, unit(record.total)])).identified().save(tmp_path / "new")
    with pytest.raises(EdgeError, match="would lose the taught 'bell'"):
        taught.update(tmp_path / "new")
    assert taught.update(tmp_path / "new", force=True) == 1
    np.testing.assert_array_equal(Store(state).read().records[0].total, record.total)


def test_the_default_is_the_embedded_model_and_a_fresh_device_can_move_too(tmp_path):
    assert "Already" in run("update").stdout
    run("update", variant(tmp_path / "new"))
    assert "edge-cl update" not in run("status").stdout
    assert "custom model" in failure("update")
    run("update", "embedded")
    assert Recognizer().status()["model"] == load_bundle(EMBEDDED).id
