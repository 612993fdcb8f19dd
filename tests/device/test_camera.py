"""FFmpeg against an RTSP server on loopback."""

from pathlib import Path

import pytest
import soxr

from edge_cl import Recognizer

from command import failure
from rigs import Camera, Running, program, wait_for
from sounds import RATE, bell, scene, takes

PASSWORD = "s3cr'et@pw"


@pytest.fixture
def camera():
    program("ffmpeg")
    Recognizer().teach("bell", [soxr.resample(take, RATE, 8000) for take in takes(bell())], 8000)
    camera = Camera(scene(7, {2: bell()}), f"admin:{PASSWORD}")
    yield camera
    camera.mode = "off"


def test_a_camera_is_heard_again_after_a_stall_and_a_disconnection(camera):
    with Running("listen", f"rtsp://admin:s3cr'et%40pw@127.0.0.1:{camera.port}/live", "--json") as listener:
        for number, mode in enumerate(["frozen", "off"], 1):
            wait_for(lambda: len(listener.starts("bell")) >= number)  # noqa: B023
            children = [
                c for f in Path(f"/proc/{listener.process.pid}/task").glob("*/children") for c in f.read_text().split()
            ]
            assert all(b"s3cr" not in Path(f"/proc/{child}/cmdline").read_bytes() for child in children)
            camera.mode = mode
            listener.until_said("Not hearing: the camera 127.0.0.1", number)
            camera.mode = "on"
        wait_for(lambda: len(listener.starts("bell")) >= 3)
    assert (listener.said("Not hearing"), listener.said("Hearing again"), listener.said("s3cr")) == (2, 2, 0)


def test_a_wrong_password_is_named_and_not_shown(camera):
    with Running("listen", f"rtsp://admin:hunter2@127.0.0.1:{camera.port}/live?key=hunter2") as listener:
        listener.until_said("refused the user name or the password")
    assert not listener.said("hunter2")


@pytest.mark.parametrize(
    "words",
    [
        ["listen", "rtsp://admin:hunter2/x@127.0.0.1/"],
        ["listen", "http://admin:hunter2@127.0.0.1/"],
        ["listen", "-", "rtsp://admin:hunter2@127.0.0.1/"],
        ["classify", "rtsp://admin:hunter2@127.0.0.1/"],
        ["listen", "-", "--mqtt", "mqtt://me:hunter2@127.0.0.1:port"],
    ],
)
def test_no_error_repeats_a_password(words):
    assert "hunter2" not in failure(*words)
