"""Real PortAudio capture, from a private PulseAudio server that the tests play into."""

import json
import os
import signal
import sys
import time
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from edge_cl import EdgeError, Recognizer
from edge_cl.audio import capture
from edge_cl.audio.feed import Feed
from edge_cl.audio.origins import Microphone

from command import failure, records, run
from rigs import wait_for
from sounds import RATE, bell, noise, scene


def rings(pulse, listener, audio=None):
    before = len(listener.starts("bell"))
    pulse.play(scene(3, {0.8: bell()}) if audio is None else audio)
    wait_for(lambda: len(listener.starts("bell")) > before and len(listener.lines) == 2 * len(listener.starts()))


@pytest.mark.parametrize(("rate", "gains"), [(16_000, [0, 1]), (44_100, [1, -1])])
def test_a_microphone_with_a_dead_or_inverted_channel_raises_its_event(taught, pulse, tmp_path, rate, gains):
    assert "pulse" in [device["name"] for device in records("devices", env=pulse.env)]
    (tmp_path / "mine.toml").write_text(f"capture_rate = {rate}")
    with pulse.running("listen", "--json", "--profile", tmp_path / "mine.toml") as listener:
        listener.until_said("Listening on pulse")
        rings(pulse, listener, scene(5, {2: bell()})[:, None] * gains)
        listener.process.terminate()
        assert listener.wait() == 0
    events = [json.loads(line) for line in listener.lines]
    assert [(event["type"], event["label"]) for event in events] == [("start", "bell"), ("end", "bell")]
    assert events[0]["timestamp"]


def test_a_device_of_one_rate_is_opened_at_that_rate(monkeypatch):
    def stream(rate, block, index, channels, dtype):
        if (rate, channels) != (48_000, 6):
            raise ValueError("invalid sample rate")
        return block

    monkeypatch.setattr(
        capture, "_portaudio", lambda: SimpleNamespace(RawInputStream=stream, PortAudioError=ValueError)
    )
    assert (
        capture._opened(capture.Microphone(0, "array", 6, 44_100, True), capture.Request(None, RATE, 0, 0.5)) == 24_000
    )


def test_each_fault_is_told_once_and_outlasted(taught, pulse, broker):
    messages = broker.watch()

    def availability():
        return [payload for topic, payload in messages if topic == "edge-cl/hall/availability"][-1:]

    def fault(number, text, repair):
        listener.until_said("Not hearing", number)
        assert text in [line for line in listener.log if "Not hearing" in line][-1]
        wait_for(lambda: availability() == ["offline"])
        time.sleep(2.5)
        repair()
        pulse.hum() if text != "no audio" else None
        wait_for(lambda: availability() == ["online"])
        rings(pulse, listener)
        assert listener.said("Not hearing") == number

    pulse.stop()
    with pulse.running("listen", "--json", "--mqtt", broker.url, "--name", "hall") as listener:
        fault(1, "no microphone", pulse.start)
        pulse.server.send_signal(signal.SIGSTOP)
        fault(2, "no audio", lambda: pulse.server.send_signal(signal.SIGCONT))
        pulse.stop()
        pulse.start()
        listener.until_said("Hearing again", 2)
        fault(4, "only silence", lambda: None)
    assert not listener.said("Traceback")


def test_falling_behind_drops_the_oldest_audio(pulse, monkeypatch, caplog):
    for name in ("HOME", "PULSE_SERVER"):
        monkeypatch.setenv(name, pulse.env[name])
    feed = Feed(Microphone(capture.Request("pulse", RATE, 0, 0.2), buffer_s=1), RATE, 0.2)
    blocks = filter(len, feed.forever())
    next(blocks)
    pulse.play(np.concatenate([noise(1, level=0.2), noise(3, level=0.002)]))
    pulse.hum()
    assert max(next(blocks).std() for _ in range(10)) < 0.02
    assert feed.dropped_s > 2
    assert "Fell behind" in caplog.text


def test_guided_teaching(pulse):
    with pulse.running("teach", "bell", "--takes", 1) as teacher:
        teacher.until_said("now")
        pulse.play(scene(2.5, {0.3: bell()}))
        assert teacher.wait() == 0
    assert Recognizer().classify(scene(4, {1: bell()})).label == "bell"


def test_teaching_and_enrolment_borrow_the_running_listeners_microphone(pulse):
    pulse.hum()
    with pulse.running("listen", "--json") as listener:
        listener.until_said("Listening on")
        pulse.env["PULSE_SERVER"], server = "unix:/nonexistent", pulse.env["PULSE_SERVER"]
        with pulse.running("enroll-domain", "hall", "--seconds", 10) as enroller:
            assert enroller.wait() == 0
        with pulse.running("teach", "bell", "--takes", 1) as teacher:
            teacher.until_said("now")
            pulse.env["PULSE_SERVER"] = server
            pulse.play(scene(2.5, {0.3: bell()}))
            assert teacher.wait() == 0
        rings(pulse, listener)
    assert enroller.said("through the running listener")
    assert Recognizer().status()["domains"]["hall"]["background_s"] > 0


@pytest.mark.parametrize(("gain", "failed"), [(1, []), (0, ["microphone"]), (400, ["clipping"])])
def test_doctor_checks_the_level(pulse, tmp_path, gain, failed):
    (tmp_path / "roomy.toml").write_text("most_memory_mb = 500\nmost_real_time_factor = 50")
    pulse.play(np.clip(gain * noise(60), -1, 1), wait=False)
    checks = records("doctor", "--device", "pulse", "--profile", tmp_path / "roomy.toml", env=pulse.env, check=False)
    assert {"runtime", "real_time_factor", "memory_mb", "microphone", "clipping"} <= {one["check"] for one in checks}
    assert [one["check"] for one in checks if not one["ok"]] == failed


def test_doctor_names_the_channels(pulse):
    def checks(*words):
        found = records("doctor", "--device", "pulse", *words, env=pulse.env, check=False)
        return {one["check"]: one for one in found}

    pulse.play(noise(120)[:, None] * [1, -1], wait=False)
    assert checks()["channels"]["detail"] == "1 used, 2 used inverted"
    assert checks("--channel", 2)["channels"]["detail"] == "1 left out, 2 used"


def fake_portaudio(folder, source):
    """For what no sound server does on demand. The capture process imports it in place of sounddevice."""
    (folder / "sounddevice.py").write_text(source)
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), *sys.path])}


ONE_CARD = """
import os, time, types
class PortAudioError(Exception): pass
default = types.SimpleNamespace(device=[0])
def query_devices(): return [{"name": "card", "max_input_channels": 1, "default_samplerate": 48000}]
class RawInputStream:
    def __init__(self, rate, block, index, channels, dtype):
        self.samplerate, self.blocksize, self.channels = rate, block, channels
        if BUSY: raise PortAudioError("Error opening RawInputStream: Device unavailable", -9985)
    def start(self): pass
    def read(self, frames):
        time.sleep(frames / self.samplerate)
        return b"".join(os.urandom(3) + b"<" for _ in range(frames)), True
"""


def test_overflows_are_told(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", fake_portaudio(tmp_path, ONE_CARD + "BUSY = False")["PYTHONPATH"])
    assert "overflows" in [one["check"] for one in records("doctor", check=False) if not one["ok"]]
    feed = Feed(Microphone(capture.Request(None, RATE, 0, 0.1), buffer_s=60), RATE, 0.1)
    assert any("card overflows" in "".join(feed.warnings) for _ in islice(feed.forever(), 300))


def test_a_busy_microphone_is_called_busy(tmp_path):
    assert "is busy with" in failure("teach", "x", env=fake_portaudio(tmp_path, ONE_CARD + "BUSY = True"))


def test_a_card_that_portaudio_leaves_out_is_traced_to_its_holder(tmp_path, monkeypatch):
    (stream := tmp_path / "card1" / "pcm0c" / "sub0").mkdir(parents=True)
    (tmp_path / "card1" / "id").write_text("USB\n")
    monkeypatch.setattr(capture, "ALSA_STATUS", tmp_path)
    monkeypatch.setattr(capture, "ALSA_DEVICES", tmp_path)
    nothing = SimpleNamespace(default=SimpleNamespace(device=[-1]), query_devices=list)
    monkeypatch.setattr(capture, "_portaudio", lambda: nothing)
    for status, cause in [("closed", "plug one in"), (f"state: RUNNING\nowner_pid   : {os.getpid()}", "'USB' is busy")]:
        (stream / "status").write_text(status + "\n")
        with pytest.raises(EdgeError, match=cause):
            capture.find_microphone(None)


@pytest.mark.parametrize("words", [["devices"], ["teach", "x"]])
def test_portaudio_failing_to_start_gets_one_line(tmp_path, words):
    source = "class PortAudioError(Exception): pass\nraise PortAudioError('Error initializing PortAudio: no host')"
    line = failure(*words, env=fake_portaudio(tmp_path, source))
    assert "PortAudio cannot start" in line
    assert "no host" in line


def test_doctor_holds_the_machine_to_the_profile(pulse, tmp_path):
    (tmp_path / "tight.toml").write_text("most_memory_mb = 5\nmost_real_time_factor = 1e-9\nmost_bundle_mb = 1")
    done = run("doctor", "--device", "studio", "--profile", tmp_path / "tight.toml", env=pulse.env, check=False)
    failed = [line.split()[1] for line in done.stdout.splitlines() if line.startswith("FAILED")]
    assert (done.returncode, failed) == (1, ["bundle_mb", "real_time_factor", "memory_mb", "microphone"])


def test_an_unknown_microphone_gets_one_line(pulse):
    assert "no microphones match 'studio'" in failure("teach", "x", "--device", "studio", env=pulse.env)


@pytest.mark.skipif(
    Path("/dev/snd").exists() or not Path("/proc").exists(), reason="this machine may have a microphone"
)
@pytest.mark.parametrize("words", [["devices"], ["teach", "x"], ["enroll-domain", "x"]])
def test_no_microphone_gets_one_line(tmp_path, words):
    assert "no microphone" in failure(*words, env=os.environ | {"PULSE_SERVER": f"unix:{tmp_path}/none"})


@pytest.mark.skipif(not Path("/proc").exists(), reason="only Linux wheels come without PortAudio")
def test_no_portaudio_gets_one_line():
    hidden = "import ctypes.util; ctypes.util.find_library = lambda name: None"
    assert "libportaudio2" in failure("listen", prelude=hidden)
