"""RTSP servers on loopback."""

from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import soxr

from edge_cl import EdgeError, Recognizer
from edge_cl.audio import feed, origins

from cameras import FussyCamera, certificate
from command import failure
from rigs import Camera, Running, free_port, wait_for
from sounds import RATE, bell, scene, takes

PASSWORD = "s3cr'et@pw"
TONE = 0.2 * np.sin(np.arange(8000) * np.pi / 8)


@pytest.fixture
def camera():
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


def camera_feed(url, trusted=None):
    return feed.Feed(origins.Camera(url, trusted, RATE, 0.5, buffer_s=60), RATE, 0.5)


def first_second(url, trusted=None):
    with closing(camera_feed(url, trusted).once()) as blocks:
        heard = filter(len, blocks)
        return np.concatenate([next(heard), next(heard)])


@pytest.mark.parametrize("quirk", [{"needs_video": True}, {"tcp": False}, {"waking_s": 12}], ids=str)
def test_a_fussy_camera_is_heard(quirk):
    with FussyCamera(TONE, **quirk) as camera:
        assert first_second(camera.url).std() == pytest.approx(TONE.std(), rel=0.1)


@pytest.mark.parametrize(
    ("quirk", "cause"),
    [
        ({"status": "403 Forbidden"}, "forbids"),
        ({"status": "404 Not Found"}, "no stream at that path"),
        ({"status": "500 Oops"}, "RTSP error 500"),
        ({"audio_track": False}, "no audio track"),
        ({"seconds": 0.2}, "hung up"),
    ],
)
def test_the_real_cause_is_named(quirk, cause):
    with FussyCamera(TONE, **quirk) as camera, pytest.raises(EdgeError, match=cause):
        first_second(camera.url)


def test_a_closed_port_is_named():
    with pytest.raises(EdgeError, match="refused the connection"):
        first_second(f"rtsp://127.0.0.1:{free_port()}/")


def test_gated_silence_is_no_fault_and_only_a_long_one_is_a_warning(monkeypatch):
    monkeypatch.setattr(feed, "ZEROS_S", 0.5)
    monkeypatch.setattr(feed, "GATED_ZEROS_S", 2.0)
    with FussyCamera(np.zeros(8000)) as camera, closing((source := camera_feed(camera.url)).forever()) as blocks:
        states = [(source.trouble, len(source.warnings)) for _ in zip(range(5), filter(len, blocks), strict=False)]
    assert states == [(None, 0)] * 3 + [(None, 1)] * 2


def test_rtsps_is_verified_and_a_cameras_own_certificate_can_be_trusted(tmp_path):
    own, other = certificate(tmp_path / "own", "IPC"), certificate(tmp_path / "other", "IPC")
    with FussyCamera(TONE, certificate=own) as camera:
        for trusted in (None, other):
            with pytest.raises(EdgeError, match=r"not trusted.*--camera-ca"):
                first_second(camera.url, trusted)
        assert first_second(camera.url, own).any()
        with Running("listen", camera.url, "--camera-ca", own) as listener:
            listener.until_said("Listening on the camera")
        assert "no PEM certificate" in failure("listen", camera.url, "--camera-ca", __file__)


def test_an_authoritys_certificate_must_name_the_camera(tmp_path):
    authority = certificate(tmp_path / "authority", "Home")
    with FussyCamera(TONE, certificate=certificate(tmp_path / "right", "127.0.0.1", authority)) as camera:
        assert first_second(camera.url, authority).any()
    with FussyCamera(TONE, certificate=certificate(tmp_path / "wrong", "printer", authority)) as camera:
        with pytest.raises(EdgeError, match="not made out to that address"):
            first_second(camera.url, authority)
        assert first_second(camera.url, camera.certificate).any()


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
