"""Every output says a warning when it appears and when it clears, and says when nothing is heard."""

import json
import os
import pty
import socket
import threading
from contextlib import suppress

from playwright.sync_api import expect

from rigs import Running, free_port, wait_for
from sounds import noise, pcm

WARNING = "The lesson <b>bell</b> is damaged."


def warning_while(file):
    """A prelude that stands for any cause."""
    return (
        "import os, edge_cl.detect.listener as module\n"
        f"module.Listener.warnings = property(lambda _: ({WARNING!r},) * os.path.exists({str(file)!r}))"
    )


def collected(receive):
    """A list that fills with what is received."""
    parts = []

    def collect():
        with suppress(OSError):
            while part := receive(4096):
                parts.append(part.decode(errors="replace"))

    threading.Thread(target=collect, daemon=True).start()
    return parts


def test_every_output_says_a_warning_and_that_nothing_is_heard(pulse, broker, page, tmp_path):
    flag, hooked, port, messages = tmp_path / "flag", tmp_path / "hooked", free_port(), broker.watch()
    hooked.touch()
    systemd = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    systemd.bind(address := str(pulse.folder / "notify"))
    pulse.env["NOTIFY_SOCKET"], statuses = address, collected(systemd.recv)
    words = ["--name", "hall", "--mqtt", broker.url, "--web", "--web-port", port]
    words += ["--hook", f"sh -c 'grep health >> {hooked}; true'", "--hook-health"]

    def until(status, warnings, availability, shown, told):
        def says(line):
            record = json.loads(line or "{}")
            return (record.get("status"), record.get("warnings")) == (status, warnings)

        wait_for(lambda: says(dict(messages).get("edge-cl/hall/health")))
        wait_for(lambda: dict(messages).get("edge-cl/hall/availability") == availability)
        wait_for(lambda: says("".join(hooked.read_text().splitlines()[-1:])))
        wait_for(lambda: statuses and told in statuses[-1] and (WARNING in statuses[-1]) == bool(warnings))
        expect(page.locator("#health")).to_have_text(shown)
        wait_for(lambda: (WARNING in page.locator("#trouble").text_content()) == bool(warnings))

    pulse.hum()
    with systemd, pulse.running("listen", "--json", *words, prelude=warning_while(flag)) as listener:
        listener.until_said("The page is at")
        page.goto(f"http://127.0.0.1:{port}/")
        until("ok", [], "online", "Listening", "STATUS=Listening")
        flag.touch()
        until("warning", [WARNING], "online", "Needs attention", "STATUS=Listening")
        pulse.stop()
        until("deaf", [WARNING], "offline", "Not hearing", "STATUS=Not hearing")
        flag.unlink()
        until("deaf", [], "offline", "Not hearing", "STATUS=Not hearing")
        listener.until_said(f"Cleared: {WARNING}")
    assert listener.said(f"Warning: {WARNING}") == listener.said("Cleared") == listener.said("Not hearing") == 1
    assert all(json.loads(line)["type"] in ("start", "end") for line in listener.lines)


def test_a_terminal_keeps_a_warning_in_view(tmp_path):
    (flag := tmp_path / "flag").touch()
    screen, terminal = pty.openpty()
    shown = collected(lambda size: os.read(screen, size))

    def panel():
        listener.send(pcm(noise(0.48)))
        return "".join(shown).rpartition("\x1b[?7h")[0].rpartition("\x1b[?7l")[2]

    with Running("listen", "-", stdout=terminal, stderr=terminal, prelude=warning_while(flag)) as listener:
        wait_for(lambda: WARNING in panel())
        flag.unlink()
        wait_for(lambda: WARNING not in panel())
    assert f"\x1b[JCleared: {WARNING}" in "".join(shown)
    os.close(terminal)
