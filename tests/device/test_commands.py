"""The device's commands, each run with PyTorch and the rest of the host's libraries blocked from import."""

import json
import os
import pty
import signal
import subprocess
from contextlib import suppress

import numpy as np
import pytest
import soxr

from edge_cl.model.bundle import EMBEDDED

from command import HOST_ONLY, argv, failure, records, run
from sounds import RATE, bell, noise, pcm, replayed, scene, takes, write


def rings(events):
    return [event["time"] for event in events if (event["type"], event["label"]) == ("start", "bell")]


def test_teach_enrol_listen_classify_status_forget(tmp_path, two_rings):
    examples = [write(tmp_path / f"{i}.wav", take) for i, take in enumerate(takes(bell()))]
    recording = write(tmp_path / "scene.flac", two_rings)
    write(tmp_path / "clips" / "rain" / "A.WAV", replayed("rain", 0))
    (tmp_path / "clips" / "rain" / "._A.WAV").write_bytes(b"resource fork")
    run("teach", "bell", *examples)
    run("enroll-domain", "hall", "--from", write(tmp_path / "hall.wav", noise(12)), "--from", tmp_path / "clips")
    events = records("listen", recording, "--exclude", "doorbell")
    assert [(event["type"], event["label"], event["domain"]) for event in events] == [
        ("start", "bell", "hall"),
        ("end", "bell", "hall"),
    ] * 2
    assert "timestamp" not in events[0]
    assert records("listen", recording, "--exclude", "doorbell,bell") == []
    assert records("listen", recording, "--only", "bell", "--sensitivity", "0", "--sensitivity", "bell=0.5") == events
    (guess,) = records("classify", recording)
    assert (guess["file"], guess["label"], guess["confident"]) == (str(recording), "bell", True)
    assert records("status")[0]["domains"]["hall"]["examples"] == {"rain": 1}
    run("forget", "hall")
    assert "hall" not in run("status").stdout


def test_the_demo_hears_every_ring_once_taught(state):
    before, after = (line for line in run("demo").stdout.splitlines() if "Rings named" in line)
    assert "0 of 3" in before
    assert "3 of 3" in after
    assert not state.exists()


def test_raw_standard_input_gives_the_events_of_a_file(taught, tmp_path, two_rings):
    data = pcm(two_rings)
    live = records("listen", "-", stdin=data + b"\0")
    assert all(event.pop("timestamp") for event in live)
    assert live == records("listen", write(tmp_path / "scene.wav", np.frombuffer(data, "<i2")))
    assert len(rings(live)) == 2


@pytest.mark.parametrize("subtype", ["raw", "PCM_16", "PCM_24", "FLOAT"])
def test_48_khz_stereo_on_standard_input(taught, tmp_path, two_rings, subtype):
    stereo = np.tile(soxr.resample(two_rings, RATE, 48_000)[:, None], 2)
    if subtype == "raw":
        events = records("listen", "-", "--rate", 48_000, "--channels", 2, stdin=pcm(stereo))
    else:
        wav = write(tmp_path / "scene.wav", stereo, 48_000, subtype=subtype).read_bytes()
        size = wav.index(b"data") + 4
        events = records("listen", "-", stdin=wav[:size] + b"\xff" * 4 + wav[size + 4 :])
    assert rings(events) == pytest.approx([4.7, 12.7], abs=0.7)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_open_event_and_the_process(taught, number):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(argv("listen", "-", "--json", "--only", "bell"), **pipes) as process:
        process.stdin.write(pcm(scene(4, {2: bell()})))
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["type"] == "start"
        process.send_signal(number)
        assert process.wait(60) == 0
        assert json.loads(process.stdout.read())["type"] == "end"
        assert process.stderr.read() == b""


def test_a_closed_pipe_ends_it_quietly(taught, tmp_path, two_rings):
    reader, writer = os.pipe()
    os.close(reader)
    command = argv("listen", write(tmp_path / "scene.wav", two_rings), "--json")
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, timeout=60)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_terminal_shows_the_level_and_keeps_labels_as_text(taught, tmp_path, two_rings):
    taught.forget("bell")
    taught.teach("[red]bell", takes(bell()))
    (tmp_path / "scene.raw").write_bytes(pcm(two_rings))
    screen, terminal = pty.openpty()
    shown, env = b"", os.environ | {"TERM": "xterm"}
    with (
        open(tmp_path / "scene.raw") as audio,
        subprocess.Popen(argv("listen", "-"), stdin=audio, stdout=terminal, env=env),
    ):
        os.close(terminal)
        with suppress(OSError):
            while data := os.read(screen, 4096):
                shown += data
    os.close(screen)
    assert b"dBFS" in shown
    assert b"start  [red]bell" in shown


@pytest.mark.parametrize("command", [["listen"], ["classify"], ["teach", "x"], ["enroll-domain", "x", "--from"]])
@pytest.mark.parametrize(
    ("content", "cause"), [(None, "No such file"), (b"", "empty"), (b"RIFF" + bytes(99), "cannot decode")]
)
def test_a_bad_audio_file_gets_one_line(tmp_path, state, command, content, cause):
    if content is not None:
        (tmp_path / "bad.wav").write_bytes(content)
    line = failure(*command, tmp_path / "bad.wav")
    assert "bad.wav" in line
    assert cause in line
    assert not state.exists()


def test_one_bad_file_does_not_stop_classify(tmp_path):
    short, empty = write(tmp_path / "short.wav", bell()[: RATE // 5]), write(tmp_path / "none.wav", np.zeros(0))
    done = run("classify", short, empty, short, "--json", check=False)
    first, second, third = map(json.loads, done.stdout.splitlines())
    assert done.returncode == 1
    assert "holds no audio" in done.stderr
    assert first["label"]
    assert second["label"] is None
    assert third == first


@pytest.mark.parametrize(
    "damage",
    [None, lambda data: b"", lambda data: data[:-500], lambda data: data[:99_900] + bytes(100) + data[100_000:]],
    ids=["missing", "empty", "cut short", "overwritten"],
)
def test_a_bad_bundle_gets_one_line(tmp_path, damage):
    if damage:
        (tmp_path / "bad.bundle").write_bytes(damage(EMBEDDED.read_bytes()))
    assert "bad.bundle" in failure("status", "--model", tmp_path / "bad.bundle")


@pytest.mark.parametrize(
    ("stdin", "cause"), [(b"", "no audio"), (b"RIFF" + bytes(20), "damaged"), (b"fLaC" + bytes(99), "compressed")]
)
def test_bad_standard_input_gets_one_line(stdin, cause):
    assert cause in failure("listen", "-", stdin=stdin)


def test_the_installed_runtime_is_chosen():
    assert records("status")[0]["runtime"] == "litert"
    assert records("status", blocked=(*HOST_ONLY, "ai_edge_litert"))[0]["runtime"] == "onnx"
    assert "pip install onnxruntime" in failure("status", "--runtime", "onnx", blocked=("onnxruntime",))


@pytest.mark.parametrize("words", [["train", "edge", "--data", "."], ["export", "run"]])
def test_a_host_command_says_what_to_install(tmp_path, words):
    assert "[train]" in failure(*words, "--out", tmp_path / "out")


def test_a_usage_error_is_one_line():
    assert "--sensitivity" in failure("listen", "-", "--sensitivity", "high")
    assert "FILES" in failure("classify")
