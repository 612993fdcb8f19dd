"""Real PortAudio capture, from a private PulseAudio server that the tests play into."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from edge_cl import Recognizer

from command import argv, failure, records
from sounds import bell, noise, scene, write

needs_pulseaudio = pytest.mark.skipif(
    not shutil.which("pulseaudio") and not os.environ.get("CI"), reason="PulseAudio is not installed"
)


@pytest.fixture
def pulse():
    """The environment of a machine whose microphone hears what `paplay` plays."""
    with tempfile.TemporaryDirectory(prefix="pa") as folder:
        socket = Path(folder, "socket")
        env = os.environ | {"HOME": folder, "XDG_RUNTIME_DIR": folder, "PULSE_SERVER": f"unix:{socket}"}
        command = [
            "pulseaudio",
            "-n",
            "--daemonize=no",
            "--exit-idle-time=-1",
            "--use-pid-file=no",
            "--disable-shm=yes",
        ]
        command += ["-L", "module-null-sink sink_name=mic rate=16000 channels=1 format=s16le norewinds=1"]
        command += ["-L", f"module-native-protocol-unix socket={socket} auth-anonymous=1"]
        with stopped_afterwards(command, env=env, stderr=subprocess.DEVNULL):
            wait_for(socket.exists)
            yield env


@contextmanager
def stopped_afterwards(command, **options):
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("gave up waiting")


def play(audio, folder, env):
    subprocess.run(["paplay", "-d", "mic", write(folder / "played.wav", audio)], env=env, check=True, timeout=120)


def started(*words, env):
    return stopped_afterwards(
        argv(*words, "--device", "pulse"), env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )


@needs_pulseaudio
def test_a_sound_at_the_microphone_raises_its_event(taught, pulse, tmp_path):
    assert "pulse" in [device["name"] for device in records("devices", env=pulse)]
    with started("listen", "--json", env=pulse) as process:
        assert "Listening on pulse" in process.stderr.readline()
        play(scene(8, {4: bell()}), tmp_path, pulse)
        process.terminate()
        events = [json.loads(line) for line in process.stdout]
        assert process.wait(60) == 0
    assert [(event["type"], event["label"]) for event in events] == [("start", "bell"), ("end", "bell")]
    assert events[0]["timestamp"]


@needs_pulseaudio
def test_guided_teaching(pulse, tmp_path):
    with started("teach", "bell", "--takes", 1, env=pulse) as process:
        next(line for line in process.stderr if "now" in line)
        play(scene(2.5, {0.3: bell()}), tmp_path, pulse)
        assert process.wait(120) == 0
    assert Recognizer().classify(scene(4, {1: bell()})).label == "bell"


@needs_pulseaudio
def test_guided_enrolment(pulse, tmp_path):
    with started("enroll-domain", "hall", "--seconds", 10, env=pulse) as process:
        assert "No audio is stored" in process.stderr.readline()
        play(noise(10), tmp_path, pulse)
        assert process.wait(120) == 0
    assert Recognizer().status()["domains"]["hall"]["background_s"] > 0


@needs_pulseaudio
def test_an_unknown_microphone_gets_one_line(pulse):
    assert "no microphones match 'studio'" in failure("listen", "--device", "studio", env=pulse)


@pytest.mark.skipif(
    Path("/dev/snd").exists() or not Path("/proc").exists(), reason="this machine may have a microphone"
)
@pytest.mark.parametrize("words", [["listen"], ["devices"], ["teach", "x"], ["enroll-domain", "x"]])
def test_no_microphone_gets_one_line(tmp_path, words):
    assert "no microphone" in failure(*words, env=os.environ | {"PULSE_SERVER": f"unix:{tmp_path}/none"})


@pytest.mark.skipif(not Path("/proc").exists(), reason="only Linux wheels come without PortAudio")
def test_no_portaudio_gets_one_line():
    hidden = "import ctypes.util; ctypes.util.find_library = lambda name: None"
    assert "libportaudio2" in failure("listen", prelude=hidden)
