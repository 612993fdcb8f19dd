"""What the first release wrote: state format 2 and backup format 1."""

import json
import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from edge_cl import EdgeError, Recognizer
from edge_cl.state.store import Store

from sounds import starts

RELEASED = Path(__file__).parents[1] / "released"
MODEL = "bc1a07576e2dd507"
HISTORY = ["enroll-domain hall", "ignore kettle_beep", "teach timer", "teach front_bell"]


@pytest.fixture
def released(state):
    state.mkdir()
    shutil.copyfile(RELEASED / "state" / "state.sqlite", state / "state.sqlite")
    with zipfile.ZipFile(RELEASED / "home.backup") as backup:
        (state / f"model-{MODEL}.bundle").write_bytes(backup.read("model.bundle"))
    return state


def take(name, number):
    return RELEASED / "sounds" / f"{name}-{number}.flac"


def sql(state, *statements):
    with closing(sqlite3.connect(state / "state.sqlite")) as database, database:
        return [database.execute(statement).fetchall() for statement in statements][-1]


def rename(state, old, new):
    sql(state, *(f"UPDATE {table} SET label = '{new}' WHERE label = '{old}'" for table in ("tallies", "replaced")))


def stored(state):
    records = Store(state).read().records
    assert {(record.lesson, record.offset) for record in records} <= {(0, 0.0)}
    return [(*record.key[:3], record.count, record.total.tobytes()) for record in records]


def check_hearing(recognizer):
    status = recognizer.status()
    assert (status["model"], status["custom_model"], status["warnings"]) == (MODEL, False, [])
    assert (status["taught"], status["ignored"]) == ({"front_bell": 3, "timer": 3}, {"kettle_beep": 3})
    for name, labels in {"front_bell": {"front_bell"}, "timer": {"timer"}, "kettle_beep": set()}.items():
        assert {event.label for event in starts(recognizer.listen(take(name, 3)))} == labels


def test_the_state_is_heard_with_and_not_written_to(released):
    check_hearing(Recognizer())
    assert Recognizer().status()["undo"] == HISTORY
    assert (released / "state.sqlite").read_bytes() == (RELEASED / "state" / "state.sqlite").read_bytes()


def test_the_first_change_converts_the_state_with_its_history(released):
    tallies, recognizer = sql(released, "SELECT * FROM tallies ORDER BY 1, 2, 3"), Recognizer()
    recognizer.teach("timer", take("timer", 3))
    assert sql(released, "PRAGMA user_version") == [(3,)]
    assert next(record.count for record in Store(released).read().records if record.label == "timer") == 3
    for description, name in zip(["teach timer", *HISTORY], [None, *(one.split()[1] for one in HISTORY)], strict=True):
        tallies = [row for row in tallies if name not in row[1:3]]
        assert (recognizer.undo(), stored(released)) == (description, tallies)


def test_undo_brings_back_what_a_released_change_replaced(released):
    sql(
        released,
        "INSERT INTO changes VALUES (5, 'teach timer', (SELECT id FROM model))",
        "INSERT INTO replaced SELECT 5, * FROM tallies WHERE label = 'timer'",
        "UPDATE tallies SET count = 4 WHERE label = 'timer'",
    )
    Recognizer().undo()
    check_hearing(Recognizer())


def test_the_backup_restores_and_is_written_anew(released, tmp_path):
    second, third = Recognizer(tmp_path / "second"), Recognizer(tmp_path / "third")
    second.restore(RELEASED / "home.backup")
    second.backup(tmp_path / "new.backup")
    third.restore(tmp_path / "new.backup")
    with zipfile.ZipFile(tmp_path / "new.backup") as backup:
        assert json.loads(backup.read("backup.json"))["format"] == 2
    assert stored(third.state) == stored(released)
    check_hearing(third)


def test_two_spellings_become_two_lessons_of_one_name(released):
    rename(released, "timer", "Front_Bell")
    recognizer = Recognizer()
    assert recognizer.status()["taught"] == {"front_bell": 6}
    recognizer.teach("FRONT_BELL", take("front_bell", 3))
    lessons = [record for record in Store(released).read().records if record.label == "front_bell"]
    assert [record.count for record in lessons][:2] == [3, 3]
    for _ in range(4):
        recognizer.undo()
    assert recognizer.status()["taught"] == {"front_bell": 3}


def test_names_that_only_their_case_kept_apart_do_not_stop_learning(released):
    rename(released, "kettle_beep", "Timer")
    Recognizer().teach("timer", take("timer", 3))
    assert Recognizer().status()["ignored"] == {"timer": 3}


def test_a_sum_without_a_checksum_is_still_checked(released):
    sql(released, f"UPDATE tallies SET total = x'{'ff' * 512}{'00' * 512}' WHERE label = 'timer'")
    status = Recognizer().status()
    assert status["taught"] == {"front_bell": 3}
    assert "'timer'" in status["warnings"][0]


def test_a_damaged_history_costs_no_lesson(released):
    sql(released, "UPDATE changes SET description = CAST(x'ff' AS TEXT)")
    recognizer = Recognizer()
    recognizer.teach("timer", take("timer", 3))
    assert recognizer.undo() == "teach timer"
    check_hearing(recognizer)


def test_a_released_state_on_a_custom_model_keeps_it(released):
    own = Recognizer(released / "none", RELEASED / "own.bundle").model.bundle.id
    shutil.copyfile(RELEASED / "own.bundle", released / f"model-{own}.bundle")
    sql(released, "DELETE FROM tallies", f"UPDATE model SET id = '{own}'")
    with pytest.raises(EdgeError, match="custom model"):
        Recognizer().update()


def test_the_state_moves_to_the_embedded_model_by_its_map_and_keeps_every_lesson(released, monkeypatch):
    monkeypatch.setattr("edge_cl.learn.update.made_up_sounds", None)
    recognizer = Recognizer()
    assert recognizer.update() > 0.9
    assert "smoke_alarm" in recognizer.labels
    for name in ("front_bell", "timer"):
        assert starts(recognizer.listen(take(name, 3)), name)
    assert not starts(recognizer.listen(take("kettle_beep", 3)))
