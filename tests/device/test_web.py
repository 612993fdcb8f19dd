"""The page in real Chromium, against the virtual microphone; and who may use its interface."""

import http.client
import json
import os
import socket

import numpy as np
from playwright.sync_api import expect

from edge_cl import Recognizer
from edge_cl.synth.sounds import Beeper

from command import failure
from rigs import Running, free_port, wait_for
from sounds import RATE, bell, noise, pcm, replayed, scene

TOKEN = "correct-horse-battery"
OWN = {"X-Edge-Cl": "page", "Content-Type": "application/json"}
expect.set_options(timeout=90_000)


def piped(port, *words):
    listener = Running("listen", "-", "--json", "--web", "--web-port", port, *words)
    listener.until_said("The page is at")
    return listener


def ask(port, path, body=None, headers=OWN):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=90)
    connection.request("GET" if body is None else "POST", path, body and json.dumps(body), headers)
    response = connection.getresponse()
    return response.status, json.loads(response.read())


def test_a_sound_is_ignored_and_a_new_one_taught(pulse, page):
    port, cluck, label = free_port(), replayed("hen", 0), "<img src=x onerror=alert(1)>"
    pulse.hum()
    with pulse.running("listen", "--json", "--web", "--web-port", port) as listener:
        listener.until_said("Listening on")
        page.goto(f"http://127.0.0.1:{port}/")
        expect(page.locator("#health")).to_have_text("Listening")
        pulse.play(np.pad(cluck, (RATE, 3 * RATE)))
        page.locator("#timeline li", has_text="hen").get_by_role("button", name="Ignore this").click()
        expect(page.locator("#learned")).to_contain_text("not hen 1")
        pulse.play(np.pad(cluck, (2 * RATE, 2 * RATE)))

        page.get_by_label("A new sound").fill(label)
        page.keyboard.press("Enter")
        for _ in range(3):
            expect(page.locator("#cue")).to_contain_text("get ready")
            expect(page.locator("#cue")).to_have_text("Make the sound now.")
            pulse.play(0.1 * bell(), wait=False)
        expect(page.locator("#cue")).to_contain_text("from 3 examples")
        page.get_by_role("button", name="Close").click()
        pulse.play(0.1 * bell())
        expect(page.locator("#timeline strong").first).to_have_text(label)
        assert len(listener.starts("hen")) == 1
        assert page.locator("main img").count() == 0
        assert page.evaluate("document.querySelector('canvas').getContext('2d').getImageData(199, 40, 1, 1).data[3]")

        page.get_by_role("button", name="Undo: teach").click()
        page.get_by_role("button", name="Forget not hen 1").click()
        page.get_by_role("button", name="Forget it").click()
        expect(page.locator("#nothing-learned")).to_be_visible()
        pulse.stop()
        expect(page.locator("#health")).to_have_text("Not hearing")
    expect(page.locator("#health")).to_have_text("Offline")


def test_a_phone_needs_the_token_and_can_name_a_sound(page):
    port, ring = free_port(), pcm(scene(9.6, {4: Beeper((1250.0, 1900.0), 0.2, 0.05).play(6, RATE)}))
    page.set_viewport_size({"width": 360, "height": 700})
    with piped(port, "--web-token", TOKEN, "--exclude", ",".join(Recognizer().labels[1:])) as listener:
        listener.send(ring)
        page.goto(f"http://127.0.0.1:{port}/")
        page.locator("#token").fill(TOKEN)
        page.keyboard.press("Enter")
        page.locator("#timeline li", has_text="Unrecognised sound").get_by_role("button", name="This is").press("Enter")
        page.keyboard.type("w" * 100)
        page.keyboard.press("Enter")
        expect(page.locator("#timeline")).to_contain_text("Learned as")
        listener.send(ring)
        expect(page.locator("#timeline strong").first).to_have_text("w" * 100)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_correction_to_a_known_class_holds_for_the_next_sound():
    port, call = free_port(), pcm(scene(9.6, {4: replayed("rooster", 0)}))
    with piped(port) as listener:
        listener.send(call)
        wait_for(lambda: len(listener.lines) == 2)
        (moment,) = wait_for(lambda: ask(port, "/api/now")[1]["moments"])
        assert ask(port, "/api/name", {"moment": moment["number"], "name": "coughing"})[0] == 200
        listener.send(call)
        wait_for(lambda: listener.starts("coughing"))
        listener.process.stdin.close()
        listener.wait()
    assert [event["label"] for event in listener.starts()] == [moment["label"], "coughing"]


def test_the_room_is_enrolled_from_the_stream():
    port = free_port()
    with piped(port) as listener:
        assert ask(port, "/api/enrol", {"name": "hall"})[0] == 200
        assert "another recording" in ask(port, "/api/teach", {"name": "x"})[1]["message"]
        seeds = iter(range(10_000))
        wait_for(
            lambda: listener.send(pcm(noise(0.48, next(seeds)))) or not ask(port, "/api/now")[1]["recording"]["running"]
        )
    assert list(Recognizer().status()["domains"]) == ["hall"]


def test_other_sites_and_strangers_are_refused(taught):
    port = free_port()
    with piped(port):
        assert ask(port, "/api/learned")[0] == 200
        for headers in (
            {"Content-Type": "text/plain"},
            OWN | {"Origin": "http://example.com"},
            OWN | {"Host": "example.com"},
        ):
            assert ask(port, "/api/learned", None, headers)[0] == 403
            assert ask(port, "/api/forget", {"name": "bell"}, headers)[0] == 403
        assert ask(port, "/api/forget", {"name": 5})[0] == 400
        assert ask(port, "/api/ignore", {"moment": 99})[0] == 404
        assert ask(port, "/../server.py")[0] == 404
    with piped(port, "--web-token", TOKEN):
        assert [ask(port, "/api/now", None, {"X-Edge-Cl": token})[0] for token in ("page", TOKEN)] == [401, 200]
    assert "bell" in taught.labels
    assert "needs a token" in failure(
        "listen", "-", "--web", "--web-host", "0.0.0.0", env=os.environ | {"EDGE_CL_WEB_TOKEN": ""}
    )


def test_browsers_that_never_read_stall_nothing(taught):
    port = free_port()
    with piped(port) as listener:
        stuck = [socket.create_connection(("127.0.0.1", port)) for _ in range(10)]
        for number, connection in enumerate(stuck):
            connection.sendall(b"GET /app.js HTTP/1.1\r\nHost: localhost\r\n" + b"\r\n" * (number % 2))
        listener.send(pcm(scene(9.6, {3: bell()})))
        wait_for(lambda: listener.starts("bell"))
        assert ask(port, "/api/now")[0] == 200
