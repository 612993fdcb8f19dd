"""Events, sensors and availability over MQTT. Only OFF is ever retained of a sound, so no old alert is replayed."""

from __future__ import annotations

import json
import logging
import ssl
import threading
import time
from collections import deque
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from edge_cl.arrays import decibels
from edge_cl.detect.listener import Setup
from edge_cl.errors import EdgeError
from edge_cl.outputs import Update
from edge_cl.outputs.discovery import Topics

log = logging.getLogger(__name__)
PORTS = {"mqtt": 1883, "mqtts": 8883}
KEEPALIVE_S, LONGEST_RETRY_S = 15, 4
LEVEL_EVERY_S = 10.0
FRESH_S, MOST_HELD = 10.0, 1000  # an event waits this long for the broker, and is then no news
CLOSING_S = 2.0


class Mqtt:
    """The library's own thread connects, reconnects and writes, so a dead broker costs listening nothing."""

    def __init__(self, url: str, password: str | None, authority: Path | None, prefix: str, device: str) -> None:
        if not prefix or set(prefix) & set("+#\0"):
            raise EdgeError("the MQTT discovery prefix must be a topic with no + or #")
        self._topics, self._lock = Topics(device, prefix), threading.Lock()
        self._connected, self._complained = threading.Event(), False
        self._setup: Setup | None = None
        self._configs: dict[str, str] = {}
        self._hearing, self._sounding = False, set[str]()
        self._held: deque[tuple[float, dict[str, Any]]] = deque(maxlen=MOST_HELD)
        self._energy, self._samples, self._level_due = 0.0, 0, 0.0
        self._client = client = Client(CallbackAPIVersion.VERSION2, self._topics.node)
        self._address = _configured(client, url, password, authority)
        client.will_set(self._topics.availability, "offline", retain=True)
        client.reconnect_delay_set(1, LONGEST_RETRY_S)
        client.on_connect, client.on_message = self._on_connect, self._on_config
        client.on_connect_fail = lambda *_: self._lose("cannot be reached, or its certificate is not trusted")
        client.on_disconnect = lambda *_: self._lose("closed the connection")

    def show(self, update: Update) -> None:
        first = self._setup is None
        with self._lock:
            if update.listener.setup is not self._setup:
                self._setup = update.listener.setup
                self._announce(self._topics.configs(self._setup.reported, self._setup.model.bundle.id))
            if self._hearing != (hearing := not update.trouble):
                self._hearing = hearing
                self._publish(self._topics.availability, "online" if hearing else "offline", retain=True)
            for record in update.records():
                (self._sounding.add if record["type"] == "start" else self._sounding.discard)(record["label"])
                self._held.append((time.monotonic(), record))
                self._send_held()
            self._note_level(update)
        if first:
            self._client.connect_async(*self._address, keepalive=KEEPALIVE_S)
            self._client.loop_start()

    def close(self) -> None:
        if self._held and not self._complained:
            self._connected.wait(CLOSING_S)
        self._complained = True
        with self._lock:
            self._hearing = False
        if self._connected.is_set():
            last = self._client.publish(self._topics.availability, "offline", 1, retain=True)
            if not last.rc:
                last.wait_for_publish(CLOSING_S)

    def _publish(self, topic: str, payload: str, retain: bool = False) -> None:
        if self._connected.is_set():
            self._client.publish(topic, payload, retain=retain)

    def _announce(self, configs: dict[str, str]) -> None:
        before, self._configs = self._configs, configs
        for topic in before.keys() - configs.keys():
            self._withdraw(topic)
        for topic, payload in configs.items():
            if topic not in before and "/binary_sensor/" in topic:
                self._publish(self._topics.sound_of(topic), "OFF", retain=True)
            if before.get(topic) != payload:
                self._publish(topic, payload, retain=True)

    def _withdraw(self, config_topic: str) -> None:
        for topic in (config_topic, self._topics.sound_of(config_topic)):
            self._publish(topic, "", retain=True)

    def _send_held(self) -> None:
        while self._held and self._connected.is_set():
            at, record = self._held.popleft()
            if time.monotonic() - at <= FRESH_S:
                self._publish(self._topics.event, json.dumps(record))
                if self._setup and record["label"] in self._setup.reported:
                    ended = record["type"] == "end"
                    self._publish(self._topics.sound(record["label"]), "OFF" if ended else "ON", retain=ended)

    def _note_level(self, update: Update) -> None:
        """The mean power since the last report."""
        self._energy += len(update.audio) * 10 ** (update.listener.level_db / 10)
        self._samples += len(update.audio) * bool(update.listener.time)
        if self._samples and self._connected.is_set() and time.monotonic() >= self._level_due:
            self._publish(self._topics.level, f"{decibels(self._energy / self._samples):.1f}")
            self._energy, self._samples, self._level_due = 0.0, 0, time.monotonic() + LEVEL_EVERY_S

    def _on_connect(self, client: Client, _: object, flags: object, reason: Any, properties: object) -> None:
        if reason.is_failure:
            self._lose(f"refused us ({reason})")
            return
        log.info("Connected to the MQTT broker %s.", self._address[0])
        with self._lock:
            self._connected.set()
            configs, self._configs, self._complained = self._configs, {}, False
            self._announce(configs)
            self._publish(self._topics.availability, "online" if self._hearing else "offline", retain=True)
            self._send_held()
            for label in self._sounding:
                self._publish(self._topics.sound(label), "ON")
            client.subscribe(self._topics.sound_configs)

    def _on_config(self, client: Client, _: object, message: MQTTMessage) -> None:
        """The broker still holds the sensors of sounds that were forgotten while we were away."""
        with self._lock:
            if message.retain and message.topic not in self._configs:
                self._withdraw(message.topic)

    def _lose(self, how: str) -> None:
        self._connected.clear()
        if not self._complained:
            log.warning("The MQTT broker %s %s. Listening goes on, and so do the attempts.", self._address[0], how)
        self._complained = True


def _configured(client: Client, url: str, password: str | None, authority: Path | None) -> tuple[str, int]:
    """Sets the credentials and TLS, and gives the host and the port. No message repeats the URL."""
    try:
        parts = urlsplit(url if "://" in url else f"mqtt://{url}")
        host, port = parts.hostname, parts.port or PORTS[parts.scheme]
        if (
            not host
            or not host.encode("idna")
            or parts.scheme not in PORTS
            or parts.path.strip("/")
            or parts.query
            or parts.fragment
        ):
            raise ValueError("more or less than an address")
    except (ValueError, KeyError):
        raise EdgeError("the broker's address takes the form mqtt://USER@HOST:PORT, or mqtts:// for TLS") from None
    if parts.username:
        client.username_pw_set(unquote(parts.username), password or (parts.password and unquote(parts.password)))
    elif password:
        raise EdgeError("an MQTT password needs a user: mqtt://USER@HOST")
    if parts.scheme == "mqtts":
        try:
            client.tls_set_context(ssl.create_default_context(cafile=authority))
        except OSError as error:
            raise EdgeError(f"cannot read the certificate {authority}: {error.strerror}") from error
    elif authority:
        raise EdgeError("a certificate authority needs TLS; give an mqtts:// address")
    return host, port
