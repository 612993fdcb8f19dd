"""Real servers on loopback or on private sockets: PulseAudio, mosquitto and an RTSP camera."""

import base64
import io
import json
import os
import shutil
import socket
import struct
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.publish import single

from command import argv
from sounds import RATE, noise, write


def program(name):
    """CI never skips."""
    path = shutil.which(name, path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


def wait_for(condition):
    for _ in range(1800):
        if found := condition():
            return found
        time.sleep(0.05)
    pytest.fail("gave up waiting")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Running:
    """`edge-cl` in the background, with its output so far."""

    def __init__(self, *words, env=None, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": stdout, "stderr": stderr}
        self.process = subprocess.Popen(argv(*words, **options), env=env, **pipes)
        self.lines, self.log = [], []
        pairs = (self.process.stdout, self.lines), (self.process.stderr, self.log)
        self._readers = [threading.Thread(target=self._read, args=pair, daemon=True) for pair in pairs]
        for reader in self._readers:
            reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        print(*self.log, *self.lines, sep="")

    def _read(self, stream, lines):
        for line in stream or ():
            lines.append(line.decode())

    def said(self, text):
        return sum(text in line for line in self.log)

    def until_said(self, text, times=1):
        wait_for(lambda: self.said(text) >= times or not self._readers[1].is_alive())
        assert self.said(text) >= times, self.log

    def starts(self, label=None):
        events = map(json.loads, self.lines)
        return [event for event in events if event["type"] == "start" and label in (None, event["label"])]

    def send(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def wait(self):
        status = self.process.wait(120)
        for reader in self._readers:
            reader.join()
        return status


class Pulse:
    """A machine whose stereo microphone hears what is played. It delivers zeros when nothing is."""

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="pa"))
        self._socket, self._players = self.folder / "socket", []
        home = str(self.folder)
        self.env = os.environ | {"HOME": home, "XDG_RUNTIME_DIR": home, "PULSE_SERVER": f"unix:{self._socket}"}
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def start(self):
        command = [program("pulseaudio"), "-n", "--daemonize=no", "--exit-idle-time=-1", "--use-pid-file=no"]
        command += ["--disable-shm=yes", "-L", f"module-null-sink sink_name=mic rate={RATE} channels=2 norewinds=1"]
        command += ["-L", f"module-native-protocol-unix socket={self._socket} auth-anonymous=1"]
        self.server = subprocess.Popen(command, env=self.env, stderr=subprocess.DEVNULL)
        wait_for(self._socket.exists)

    def stop(self):
        for process in (*self._players, self.server):
            process.kill()
            process.wait()
        self._socket.unlink(missing_ok=True)

    def play(self, audio, wait=True):
        file = write(self.folder / f"{len(self._players)}.wav", audio)
        self._players.append(subprocess.Popen(["paplay", "-d", "mic", file], env=self.env, stderr=subprocess.DEVNULL))
        assert not wait or self._players[-1].wait(120) == 0

    def hum(self):
        self.play(np.tile(noise(30, seed=7), 6), wait=False)

    def running(self, *words, **options):
        return Running(*words, "--device", "pulse", env=self.env, **options)


class Broker:
    def __init__(self, folder):
        self.folder, self.port, self.server, self._clients = folder, free_port(), None, []
        self.url = f"mqtt://127.0.0.1:{self.port}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self, *settings):
        lines = [f"user {Path.home().owner()}", f"listener {self.port} 127.0.0.1", "allow_anonymous true", *settings]
        (self.folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")
        command = [program("mosquitto"), "-c", self.folder / "mosquitto.conf"]
        self.server = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        wait_for(self._answers)

    def _answers(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True

    def stop(self):
        while self._clients:
            self._clients.pop().disconnect()
        self.server.kill()
        self.server.wait()

    def publish(self, topic, payload):
        single(topic, payload, hostname="127.0.0.1", port=self.port)

    def watch(self):
        """A list that fills with (topic, payload), and already holds what is retained."""
        client, messages, ready = Client(CallbackAPIVersion.VERSION2), [], threading.Event()

        def receive(client, _, message):
            if message.topic == f"ready/{id(ready)}":
                ready.set()
            elif not message.topic.startswith("ready/"):
                messages.append((message.topic, message.payload.decode()))

        client.on_message = receive
        client.connect("127.0.0.1", self.port)
        client.subscribe("#")
        client.publish(f"ready/{id(ready)}", "")
        client.loop_start()
        self._clients.append(client)
        wait_for(ready.is_set)
        return messages


class Camera:
    """RTSP over TCP with a password, looping `audio` as 8 kHz G.711."""

    SDP = "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=camera\r\nt=0 0\r\nm=audio 0 RTP/AVP 0\r\na=control:audio\r\n"

    def __init__(self, audio, login):
        encoded = io.BytesIO()
        soundfile.write(encoded, soxr.resample(audio, RATE, 8000), 8000, "ULAW", format="RAW")
        self._audio, self._login = encoded.getvalue(), base64.b64encode(login.encode()).decode()
        self._server, self._peers = socket.create_server(("127.0.0.1", 0)), []
        self.port, self.mode = self._server.getsockname()[1], "on"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        while True:
            threading.Thread(target=self._serve, args=self._server.accept()[:1], daemon=True).start()

    def _serve(self, peer):
        with suppress(OSError, ValueError), peer, peer.makefile() as lines:
            while self.mode != "off":
                method, *_ = lines.readline().split()
                headers = dict(line.strip().split(": ", 1) for line in iter(lines.readline, "\n"))
                allowed, body = (
                    headers.get("Authorization") == f"Basic {self._login}",
                    self.SDP * (method == "DESCRIBE"),
                )
                reply = ["RTSP/1.0 " + ("200 OK" if allowed else "401 Unauthorized"), f"CSeq: {headers['CSeq']}"]
                reply += ['WWW-Authenticate: Basic realm="camera"', "Session: 1", f"Content-Length: {len(body)}"]
                reply += ["Transport: RTP/AVP/TCP;unicast;interleaved=0-1"]
                peer.sendall("\r\n".join([*reply, "", body]).encode())
                if allowed and method == "PLAY":
                    self._stream(peer)

    def _stream(self, peer):
        began, number = time.monotonic(), 0
        while self.mode != "off":
            number += 1
            time.sleep(max(0, began + number / 50 - time.monotonic()))
            at = 160 * number % len(self._audio)
            packet = struct.pack(">BBHII", 0x80, 0, number % 65536, 160 * number, 1) + self._audio[at : at + 160]
            if self.mode == "on":
                peer.sendall(b"$\0" + struct.pack(">H", len(packet)) + packet)
