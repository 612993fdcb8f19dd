"""The state folder: what it holds, and what it survives."""

import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from edge_cl import EdgeError, Recognizer
from edge_cl.learn.records import Record, next_lesson, with_lesson
from edge_cl.model.bundle import EMBEDDED, load_bundle
from edge_cl.state.store import MOST_CHANGES, Store, stamp_of

from command import failure, records, run
from sounds import bell, noise, scene, starts, takes, write

# Adds one to forty records in each change, so that a change half made would show.
WRITER = """
import sys
import numpy as np
from edge_cl.learn.records import Record, merged
from edge_cl.model.bundle import EMBEDDED, load_bundle
from edge_cl.state.store import Store
bundle = load_bundle(EMBEDDED)
ones = [Record("", f"sound {n}", 1, np.ones(bundle.prototypes.shape[2], "f4")) for n in range(40)]
print(flush=True)
for _ in range(int(sys.argv[1])):
    Store().change("more", bundle, lambda saved: merged([*saved.records, *ones]))
"""


def contents(state):
    saved = Store(state).read()
    return saved.model, [(*record.key, record.count, record.total.tobytes()) for record in saved.records]


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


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


def test_names_stay_text(taught):
    name = "../Türklingel/门铃 \"x'); DROP TABLE records; --"
    taught.teach(name, bell())
    assert Recognizer().status()["taught"] == {"bell": 3, name: 1}


def test_what_is_forgotten_is_gone_from_the_file(taught, state):
    totals = []
    for seed in range(2):
        taught.teach("secret_sound", noise(2, seed, level=0.1))
        totals.append(Store(state).read().records[-1].total.tobytes()[:64])
    assert all(total in (state / "state.sqlite").read_bytes() for total in totals)
    taught.forget("secret_sound")
    assert not any(trace in content for trace in (b"secret_sound", *totals) for content in files(state).values())
    assert Recognizer().status()["undo"] == []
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


def test_a_newer_state_is_refused(taught, state):
    with closing(sqlite3.connect(state / "state.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(EdgeError, match="newer edge-cl"):
        Recognizer()


def test_nothing_written_grows_with_the_audio(tmp_path):
    """The kernel counts every byte that a process writes, to any file. An audit hook names the files."""
    watch = """
import atexit, os
opened = set()
def hook(event, args):
    if event == "sqlite3.connect" or (event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)):
        opened.add(str(args[0]))
sys.addaudithook(hook)
sys.dont_write_bytecode = True
atexit.register(lambda: print(open("/proc/self/io").read().split()[3], *opened, sep="\\n", file=sys.stderr))
"""
    written = {}
    for name, seconds in (("brief", 12), ("ample", 300)):
        rings = write(tmp_path / "rings.wav", scene(seconds, dict.fromkeys(range(2, seconds - 3, 6), bell())))
        room, folder = write(tmp_path / "room.wav", noise(seconds)), tmp_path / name
        for words in (("enroll-domain", "hall", "--from", room), ("teach", "bell", rings)):
            count, *paths = run(*words, "--state", folder, prelude=watch).stderr.splitlines()
            assert paths
            assert all(path.startswith((os.devnull, str(folder), folder.as_uri())) for path in paths)
            written[name, words[0]] = int(count)
        assert folder.stat().st_mode & 0o077 == 0
    for command in ("enroll-domain", "teach"):
        assert written["ample", command] == pytest.approx(written["brief", command], abs=200)


def test_listening_leaves_every_file_as_it_was(taught, state, tmp_path, two_rings):
    for path in (*state.iterdir(), state):
        path.chmod(0o500)
    before = files(state), state.stat().st_mtime_ns, stamp_of(state / "state.sqlite")
    assert records("listen", write(tmp_path / "scene.wav", two_rings))
    assert (files(state), state.stat().st_mtime_ns, stamp_of(state / "state.sqlite")) == before
    state.chmod(0o700)


def test_undo_steps_back_through_every_kind_of_change(state):
    recognizer, before = Recognizer(), []
    for change in (
        lambda: recognizer.teach("bell", bell()),
        lambda: recognizer.teach("bell", takes(bell())),
        lambda: recognizer.ignore("hiss", noise(2, level=0.1)),
        lambda: recognizer.enroll_domain("hall", examples={"bell": takes(bell(), 1)}),
    ):
        before.append(contents(state))
        change()
    for expected, name in zip(
        before[::-1], ("enroll-domain hall", "ignore hiss", "teach bell", "teach bell"), strict=True
    ):
        assert (recognizer.undo(), contents(state)) == (name, expected)
    assert "nothing to undo" in failure("undo")
    assert list(files(state)) == ["state.sqlite"]


def test_lessons_are_stored_apart_and_counted_together(state, monkeypatch):
    recognizer = Recognizer()
    recognizer.teach("bell", bell())
    monkeypatch.setattr(time, "time", lambda: 0.0)  # a board without a clock, after a restart
    recognizer.teach("bell", takes(bell()))
    recognizer.ignore("hiss", noise(2, level=0.1))
    first, second, ignored, onset = Store(state).read().records
    assert (first.count, second.count) == (1, 3)
    assert 0 < first.lesson < second.lesson < ignored.lesson == onset.lesson
    assert recognizer.status()["taught"] == {"bell": 4}
    assert len({next_lesson([]) for _ in range(10)}) == 10  # as on ten devices at one instant


def test_a_place_enrolled_again_takes_no_more_records():
    total = np.ones(4, "f4")
    place = [Record("hall", "", 1, total), Record("hall", "dog", 1, total, "dry"), Record("hall", "dog", 1, total)]
    twice = with_lesson(with_lesson([], place, ["dog"]), place, ["dog"])
    assert [(one.of_place, one.count) for one in twice] == [(True, 2), (True, 2), (False, 1), (False, 1)]


def test_an_offset_outlives_undo_and_backup(taught, state, tmp_path):
    def narrow(offset):
        bundle = taught.model.bundle
        Store(state).change("narrow", bundle, lambda saved: [replace(one, offset=offset) for one in saved.records])

    narrow(0.1)
    narrow(-0.0)
    taught.undo()
    taught.backup(tmp_path / "backup")
    Recognizer(tmp_path / "second").restore(tmp_path / "backup")
    assert [record.offset for record in Store(tmp_path / "second").read().records] == [0.1]
    assert contents(tmp_path / "second") == contents(state)


def test_a_custom_model_stays_until_another_is_named(other_model, tmp_path):
    recognizer, own = Recognizer(), load_bundle(other_model).id
    recognizer.update(other_model)
    other_model.unlink()
    recognizer.ignore("hiss", noise(2, level=0.1))
    recognizer.forget("hiss")
    recognizer.backup(tmp_path / "backup")
    Recognizer(tmp_path / "second").restore(tmp_path / "backup")
    for device in (Recognizer(), Recognizer(tmp_path / "second")):
        with pytest.raises(EdgeError, match="custom model"):
            device.update(force=True)
        assert device.status()["model"] == own
        device.update("embedded")
        assert not device.status()["custom_model"]
        device.undo()
        assert device.status()["custom_model"]


def test_a_lesson_begun_before_an_update_does_not_bring_the_old_model_back(other_model):
    def recording():
        Recognizer().update(other_model)
        yield bell()

    with pytest.raises(EdgeError, match="has moved to model"):
        Recognizer().teach("bell", [recording()])
    assert Recognizer().status()["model"] == load_bundle(other_model).id


def test_a_backup_restores_on_another_device(state, other_model, tmp_path, two_rings):
    Recognizer(model=other_model).teach("bell", takes(bell()))
    run("backup", tmp_path / "home.backup")
    assert "exists" in failure("backup", tmp_path / "home.backup")
    assert (tmp_path / "home.backup").stat().st_mode & 0o077 == 0
    second = Recognizer(tmp_path / "second")
    second.teach("hiss", noise(2, level=0.1))
    own = contents(tmp_path / "second")
    run("restore", tmp_path / "home.backup", "--state", tmp_path / "second")
    assert contents(tmp_path / "second") == contents(state)
    assert list(second.listen(two_rings)) == list(Recognizer().listen(two_rings))
    second.undo()
    assert contents(tmp_path / "second") == own


def test_a_damaged_backup_changes_nothing(taught, state, tmp_path):
    taught.backup(tmp_path / "whole")
    whole, before = (tmp_path / "whole").read_bytes(), files(state)
    for content in (b"", whole[:-100], whole[:500] + bytes(8) + whole[508:], EMBEDDED.read_bytes()):
        (tmp_path / "bad").write_bytes(content)
        with pytest.raises(EdgeError, match="damaged"):
            taught.restore(tmp_path / "bad")
    assert files(state) == before


def writer(changes):
    return subprocess.Popen([sys.executable, "-c", WRITER, str(changes)], stdout=subprocess.PIPE)


def counted(state):
    """The number of whole changes that the state holds."""
    records = Store(state).read().records
    count = records[0].count if records else 0
    assert len(records) == (40 if count else 0)
    assert all(record.count == count and (record.total == count).all() for record in records)
    assert len(Recognizer(state).labels) == len(load_bundle(EMBEDDED).labels) + len(records)
    return count


def test_a_kill_at_any_instant_leaves_the_old_state_or_the_new(state):
    counts = []
    for delay in [0.002, 0.01, *np.random.default_rng(0).uniform(0, 0.2, 10)]:
        with writer(10**6) as process:
            process.stdout.readline()
            time.sleep(delay)
            process.kill()
        counts.append(counted(state))
    assert counts == sorted(counts)
    with writer(1) as process:
        assert process.wait() == 0
    assert counted(state) == counts[-1] + 1
    assert len(files(state)) == 2


def test_writers_at_once_lose_nothing(state):
    for process in [writer(10) for _ in range(3)]:
        with process:
            assert process.wait() == 0
    assert counted(state) == 30
    assert len(Store(state).history()) == MOST_CHANGES


@pytest.mark.parametrize("fresh", [True, False])
def test_a_full_disk_leaves_the_old_state(state, tmp_path, fresh):
    if not fresh:
        Recognizer().teach("bell", bell())
    before, room = contents(state), write(tmp_path / "room.wav", noise(11))
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))"
    assert "cannot use the state" in failure("enroll-domain", "hall", "--from", room, prelude=full)
    assert contents(state) == before
    Recognizer().teach("bell", bell())


def test_twenty_places_and_two_hundred_sounds_stay_small(state):
    bundle, rng, store = load_bundle(EMBEDDED), np.random.default_rng(0), Store(state)
    keys = [("", f"sound {n}", "heard") for n in range(200)]
    keys += [(f"place {n}", label, kind) for n in range(20) for label in bundle.labels for kind in ("dry", "wet")]
    for _ in range(4):  # as after several updates, each of which rewrites every record
        records = [
            Record(domain, label, 3, rng.random(bundle.prototypes.shape[2], "f4"), kind) for domain, label, kind in keys
        ]
        store.change("update", bundle, lambda _, records=records: records)
    assert (state / "state.sqlite").stat().st_size < 10e6


def test_a_running_listener_picks_up_what_other_processes_change(tmp_path):
    listener, ring = Recognizer().listener(), scene(8, {2: bell()})
    assert not starts(listener.push(ring), "bell")
    run("teach", "bell", *(write(tmp_path / f"{i}.wav", take) for i, take in enumerate(takes(bell()))))
    assert starts(listener.push(ring), "bell")
    run("forget", "bell")
    assert not starts(listener.push(ring), "bell")
