import os

import pytest
from playwright.sync_api import sync_playwright

from edge_cl import Recognizer

import rigs
import sounds

QUIET_BROWSER = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
os.environ.update(ORT_DISABLE_TELEMETRY="1", OMP_NUM_THREADS="1")
for name in ("EDGE_CL_MODEL", "EDGE_CL_RUNTIME"):
    os.environ.pop(name, None)


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    """Every test, and every command that it runs, has a state folder of its own."""
    monkeypatch.setenv("EDGE_CL_STATE", str(tmp_path / "state"))
    return tmp_path / "state"


@pytest.fixture
def taught(state):
    recognizer = Recognizer(state)
    recognizer.teach("bell", sounds.takes(sounds.bell()))
    return recognizer


@pytest.fixture
def pulse():
    with rigs.Pulse() as server:
        yield server


@pytest.fixture
def broker(tmp_path):
    with rigs.Broker(tmp_path) as server:
        yield server


@pytest.fixture
def two_rings():
    return sounds.scene(18, {4: sounds.bell(), 12: sounds.bell()})


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=rigs.program("chromium"), args=QUIET_BROWSER).new_page()
        page.set_default_timeout(90_000)
        page.faults = []
        page.on("pageerror", page.faults.append)
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or page.faults.append(request))
        yield page
        assert not page.faults
