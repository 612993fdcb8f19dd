"""A damaged state goes on with what is sound, says what is not, and can be repaired."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from edge_cl import EdgeError, Recognizer
from edge_cl.learn.records import Record
from edge_cl.model.bundle import EMBEDDED, load_bundle
from edge_cl.state.rows import row_of
from edge_cl.state.store import Store

from command import failure, records, run
from sounds import RATE, bell, noise, starts, write

KILLED_WRITER = """
import os, sqlite3, sys
database = sqlite3.connect(sys.argv[1], isolation_level=None)
database.executescript("PRAGMA cache_size = 1; BEGIN; UPDATE records SET total = zeroblob(9000)")
os._exit(0)
"""
RUINS = {
    "emptied": lambda file: file.write_bytes(b""),
    "deleted": lambda file: file.unlink(),
    "overwritten": lambda file: file.write_bytes(b"not a database" * 100),
    "misspelt": lambda file: file.write_bytes(file.read_bytes().replace(b"threshold_offset", b"threshold\xffoffset")),
    "cut short": lambda file: file.write_bytes(file.read_bytes()[:9000]),
}


@pytest.fixture
def backup(taught, tmp_path):
    taught.teach("hiss", noise(2, level=0.1))
    taught.backup(tmp_path / "home.backup")
    return tmp_path / "home.backup"


@pytest.fixture
def many(state):
    """Enough records to fill many pages."""
    bundle, rng = load_bundle(EMBEDDED), np.random.default_rng(0)
    keys = [("", f"sound {n}", "heard") for n in range(20)]
    keys += [("hall", label, kind) for label in bundle.labels[:5] for kind in ("dry", "wet")]
    made = [
        Record(domain, label, 3, rng.random(bundle.prototypes.shape[2], "f4"), kind) for domain, label, kind in keys
    ]
    Store(state).change("first", bundle, lambda _: made[1:])
    Store(state).change("second", bundle, lambda _: made)
    return set(map(row_of, made))


def spoil(state, label, kind="heard", byte=b"\xff"):
    total = next(one.total for one in Store(state).read().records if (one.label, one.kind) == (label, kind)).tobytes()
    file = state / "state.sqlite"
    file.write_bytes(file.read_bytes().replace(total[:64], byte * 64))


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("byte", [b"\xff", b"\0"])
def test_a_damaged_sum_costs_only_its_lesson(backup, state, two_rings, byte):
    spoil(state, "hiss", byte=byte)
    before, listener = files(state), Recognizer().listener()
    assert len(starts(listener.push(two_rings), "bell")) == 2
    assert "'hiss'" in listener.warnings[0]
    assert Recognizer().status()["warnings"] == list(listener.warnings)
    assert files(state) == before


@pytest.mark.parametrize(
    "field", ["kind = 'ignored'", "domain = 'x'", "label = 'x'", "lesson = 1", "count = 9", "threshold_offset = 1"]
)
def test_the_checksum_covers_every_field(many, state, field):
    with closing(sqlite3.connect(state / "state.sqlite")) as database, database:
        database.execute(f"UPDATE records SET {field} WHERE label = 'sound 1'")
    saved = Store(state).read()
    assert saved.lost
    assert len(saved.records) == len(many) - 1


def test_damage_anywhere_is_harmless_or_reported(many, state):
    file, bundle, kept = state / "state.sqlite", load_bundle(EMBEDDED), []
    whole = file.read_bytes()
    for at in range(0, len(whole), 4096):  # each page's header
        file.write_bytes(whole[:at] + b"\xff" * 512 + whole[at + 512 :])
        saved = Store(state).read()
        sound = set(map(row_of, saved.records))
        assert sound <= many
        assert saved.model == bundle.id
        assert sound == many or saved.lost
        Store(state).change("more", bundle, lambda saved: saved.records)
        assert Store(state).read()._replace(records=[]) == saved._replace(records=[], damaged=False)
        assert Store(state).undo() == "more"
        assert set(map(row_of, Store(state).read().records)) == sound
        kept.append(len(sound))
    assert sorted(kept)[2] > len(many) / 2  # all is lost only with the first page, or with the table's root


def test_damage_that_only_a_writer_would_meet_is_repaired(many, state):
    file = state / "state.sqlite"
    file.write_bytes(file.read_bytes().replace(b"indexsqlite_autoindex", b"indexsqlite_\xffutoindex"))
    assert Store(state).undo() == "second"
    assert (state / "state.sqlite.damaged").exists()
    assert Recognizer().warnings == ()


def test_half_an_anchor_is_not_used(many, state):
    spoil(state, load_bundle(EMBEDDED).labels[0], "dry")
    assert "'hall'" in Recognizer().warnings[0]


def test_commands_tell_of_damage_and_spare_the_good_backup(backup, state, tmp_path):
    spoil(state, "hiss")
    good, clip = backup.read_bytes(), write(tmp_path / "bell.wav", bell())
    assert "'hiss'" in failure("backup", backup, "--force")
    assert backup.read_bytes() == good
    assert "'hiss'" in run("status").stdout
    for words in (("backup", tmp_path / "rest.backup"), ("classify", clip), ("teach", "bell", clip), ("undo",)):
        assert "'hiss'" in run(*words).stderr
    run("forget", "--damaged")
    assert records("status")[0]["warnings"] == []
    assert not (state / "state.sqlite.damaged").exists()


@pytest.mark.parametrize("remedy", [lambda r: r.teach("Hiss", noise(2, level=0.1)), lambda r: r.forget("Hiss")])
def test_teaching_or_forgetting_the_name_settles_its_loss(backup, state, remedy):
    spoil(state, "hiss")
    remedy(Recognizer())
    assert Recognizer().warnings == ()


@pytest.mark.parametrize("ruin", RUINS)
def test_a_ruined_state_is_no_fresh_device_and_restore_repairs_it(backup, taught, state, two_rings, ruin):
    listener, before = taught.listener(), taught.status()
    RUINS[ruin](state / "state.sqlite")
    assert starts(listener.push(two_rings), "bell")
    assert "`edge-cl restore`" in listener.warnings[0]
    assert Recognizer().listener().warnings == listener.warnings
    Recognizer().restore(backup)
    assert Recognizer().status() | {"undo": []} == before | {"undo": []}
    assert starts(listener.push(two_rings), "bell")
    assert listener.warnings == ()


def test_a_listener_outlives_its_folder(taught, state, tmp_path, two_rings):
    listener = taught.listener()
    state.rename(tmp_path / "away")
    assert starts(listener.push(two_rings), "bell")
    assert "vanished" in listener.warnings[0]
    assert not state.exists()
    (tmp_path / "away").rename(state)
    listener.push(noise(1))
    assert listener.warnings == ()


@pytest.mark.parametrize("learned", [True, False])
def test_a_lost_model_is_reported_and_can_be_put_back(state, tmp_path, learned):
    own = replace(load_bundle(EMBEDDED), credits=["own"]).identified()
    own.save(tmp_path / "own.bundle")
    recognizer = Recognizer()
    recognizer.update(tmp_path / "own.bundle")
    if learned:
        recognizer.teach("bell", bell())
    listener, before = recognizer.listener(), recognizer.status()
    (state / f"model-{own.id}.bundle").unlink()
    listener.push(np.zeros(RATE, "f4"))
    assert own.id in listener.warnings[0]
    assert listener.setup.model.bundle.id == own.id
    assert "The embedded model runs" in Recognizer().listener().warnings[0]
    with pytest.raises(EdgeError, match="missing or damaged"):
        Recognizer().teach("bell", bell())
    Recognizer().update(tmp_path / "own.bundle")
    assert Recognizer().status() == recognizer.status() == before


def test_a_journal_left_by_a_kill_is_rolled_back_without_writing(many, state, tmp_path):
    whole = (state / "state.sqlite").read_bytes()
    subprocess.run([sys.executable, "-c", KILLED_WRITER, state / "state.sqlite"], check=True)
    before = files(state)
    assert before["state.sqlite-journal"]
    assert before["state.sqlite"][: len(whole)] != whole
    shutil.copytree(state, tmp_path / "writable")
    for path in (*state.iterdir(), state):
        path.chmod(0o500)
    assert set(map(row_of, Store(state).read().records)) == many
    assert Recognizer().status()["warnings"] == []
    assert files(state) == before
    state.chmod(0o700)
    assert Store(tmp_path / "writable").undo() == "second"
