import pytest

from edge_cl import EdgeError, Recognizer
from edge_cl.profiles import FOLDER, Profile, load_profile, profile_of_this_machine

from sounds import bell, scene


@pytest.mark.parametrize("name", ["pi-zero-2w", "pi-4", "pi-5", "armv7", "x86-64"])
def test_each_of_ours_sets_every_key_and_admits_the_embedded_model(name):
    recognizer = Recognizer(profile=name)
    assert all(f"\n{key} = " in (FOLDER / f"{name}.toml").read_text() for key in vars(Profile()).keys() - {"name"})
    assert recognizer.model.profile.hop_s == recognizer.hop_s
    assert recognizer.model.profile.allows("bundle_mb", recognizer.model_file.stat().st_size / 1e6)


def test_a_profile_chooses_the_runtime_and_its_threads(taught, tmp_path):
    (tmp_path / "mine.toml").write_text("runtime = 'onnx'\nthreads = 2")
    recognizer = Recognizer(profile=tmp_path / "mine.toml")
    assert recognizer.classify(scene(4, {1: bell()})).label == "bell"
    assert recognizer.model._graph._session.get_session_options().intra_op_num_threads == 2
    assert Recognizer(runtime="litert", profile=tmp_path / "mine.toml").status()["runtime"] == "litert"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("thread = 2", "no key 'thread'"),
        ("threads = 0", "from 1 to 64"),
        ("threads = true", "cannot be True"),
        ("hop_s = nan", "cannot be nan"),
        ("runtime = 'tensorflow'", "litert or onnx"),
        ("boards = 'Pi'", "a list of text"),
    ],
)
def test_a_bad_profile_is_named(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(EdgeError, match=message):
        load_profile(str(tmp_path / "mine.toml"))


@pytest.mark.parametrize(("machine", "name"), [("x86_64", "x86-64"), ("armv7l", "armv7"), ("riscv64", "")])
def test_the_machine_finds_its_profile(monkeypatch, machine, name):
    monkeypatch.setattr("platform.machine", lambda: machine)
    monkeypatch.setattr("pathlib.Path.exists", lambda _: False)
    assert profile_of_this_machine().name == name
