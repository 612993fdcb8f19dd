"""Events, sensors and health over MQTT. Only OFF is ever retained of a sound, so no old alert is replayed."""

from __future__ import annotations

import hashlib
import json
import re
import threading
import time
from collections import deque
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from paho.mqtt.client import Client, MQTTMessage

from edge_cl.arrays import decibels
from edge_cl.detect.listener import Setup
from edge_cl.errors import EdgeError
from edge_cl.outputs import Output, Update
from edge_cl.outputs.broker import CLOSING_S, Broker, Held, client_for

LEVEL_EVERY_S = 10.0
LATE_S = 1.0  # from here on, an event says how late it is
STUCK_S = 10.0  # a listener that shows nothing during one such span is deaf
BIRTH = "homeassistant/status"  # `online` here says that Home Assistant has just connected
REJOINING_S = 30.0  # Home Assistant can find a restarted broker this much later than we do


def topic_level(name: str) -> str:
    """Only letters, digits, `_` and `-` may stand in an id. A name with anything else gets a hash, to stay unique."""
    plain = re.sub(r"[^A-Za-z0-9_-]+", "_", name).strip("_")[:40]
    return name if plain == name else f"{plain}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


class Topics:
    """Those of one listener, and its entities as Home Assistant's discovery describes them."""

    def __init__(self, device: str, discovery_prefix: str) -> None:
        self.node, self._device, self._prefix = f"edge-cl-{topic_level(device)}", device, discovery_prefix
        self._base, self._version = f"edge-cl/{topic_level(device)}", version("edge-cl")
        self.availability, self.event, self.health, self.level = (
            f"{self._base}/{leaf}" for leaf in ("availability", "event", "health", "level")
        )
        self.sound_configs = f"{discovery_prefix}/binary_sensor/{self.node}/+/config"

    def sound(self, label: str) -> str:
        return f"{self._base}/sound/{topic_level(label)}"

    def heard(self, label: str) -> str:
        return f"{self._base}/heard/{topic_level(label)}"

    def sound_of(self, config_topic: str) -> str:
        return f"{self._base}/sound/{config_topic.split('/')[-2]}"

    def configs(self, labels: Iterable[str], model: str) -> dict[str, str]:
        """Payloads by topic."""
        device = {
            "identifiers": [self.node],
            "name": self._device,
            "model": f"edge-cl {model}",
            "sw_version": self._version,
        }

        def entity(component: str, name: str, **own: Any) -> tuple[str, str]:
            config = {
                "name": name,
                "unique_id": f"{self.node}/{component}/{topic_level(name)}",
                "default_entity_id": f"{component}.{self._device}_{name}",  # or it would begin with the device's area
                "device": device,
                "origin": {"name": "edge-cl"},
            }
            config |= {} if "availability" in own else {"availability_topic": self.availability}
            return f"{self._prefix}/{component}/{self.node}/{topic_level(name)}/config", json.dumps(config | own)

        def sound(label: str) -> tuple[str, str]:
            topics = {"state_topic": self.sound(label), "json_attributes_topic": self.heard(label)}
            return entity("binary_sensor", label, device_class="sound", **topics)

        level = {"state_topic": self.level, "unit_of_measurement": "dBFS", "state_class": "measurement"}
        deaf = {"topic": self.health, "value_template": "{{ 'online' if value_json.trouble else 'offline' }}"}
        health = {
            "state_topic": self.health,
            "value_template": "{{ value_json.status }}",
            "json_attributes_topic": self.health,
            "availability": [{"topic": self.availability}, deaf],  # a deaf listener is offline, but can say why
            "availability_mode": "any",
        }
        sensors = entity("sensor", "level", icon="mdi:waveform", **level), entity("sensor", "health", **health)
        return dict([*sensors, *map(sound, labels)])


class Mqtt(Output):
    def __init__(self, url: str, password: str | None, authority: Path | None, prefix: str, device: str) -> None:
        if not prefix or set(prefix) & set("+#\0"):
            raise EdgeError("the MQTT discovery prefix must be a topic with no + or #")
        self._topics = Topics(device, prefix)
        self._client, host, port = client_for(url, password, authority, self._topics.node)
        self._client.will_set(self._topics.availability, "offline", retain=True)
        self._client.on_message = self._on_message
        self._broker = Broker(self._client, host, port, self._greet, self._deliver)
        self._setup: Setup | None = None
        self._configs: dict[str, str] = {}
        self._health: dict[str, Any] = {}
        self._shown: object = None  # what `_health` was made of
        self._online = self._alive = False
        self._sounding: dict[str, Held] = {}  # starts without an end, by label
        self._recent: deque[tuple[float, Held]] = deque(maxlen=100)  # starts, by when they were published
        self._energy, self._samples, self._level_due = 0.0, 0, 0.0

    def show(self, update: Update) -> None:
        first, self.fault = self._setup is None, self._broker.fault
        with self._broker.lock:
            self._alive = True
            if update.listener.setup is not self._setup:
                self._setup, self._shown = update.listener.setup, None
                self._announce(self._topics.configs(self._setup.reported, self._setup.model.bundle.id))
            if self._shown != (shown := (update.trouble, update.warnings)):
                self._shown = shown
                self._set_health(update.health())
            for record in update.records():
                self._broker.send(held := Held(time.monotonic(), record))
                if record["type"] == "start":
                    self._sounding[record["label"]] = held
                else:
                    self._sounding.pop(record["label"], None)
            self._note_level(update)
        if first:
            self._broker.connect()
            threading.Thread(target=self._watch, daemon=True).start()

    def close(self) -> None:
        self._broker.close()
        with self._broker.lock:
            self._online = False
            last = self._broker.connected and self._client.publish(self._topics.availability, "offline", 1, retain=True)
        if last and not last.rc:
            last.wait_for_publish(CLOSING_S / 2)

    def _watch(self) -> None:
        """The library would keep the connection, and so `online`, alive for a listener that hangs."""
        while True:
            time.sleep(STUCK_S)
            with self._broker.lock:
                if not self._alive and self._online:
                    self._shown = None
                    self._set_health(self._health | {"status": "deaf", "trouble": "the listener is stuck"})
                self._alive = False

    def _set_health(self, health: dict[str, Any]) -> None:
        self._health, online = health, not health["trouble"]
        self._broker.publish(self._topics.health, json.dumps(health), retain=True)
        if online != self._online:
            self._online = online
            self._publish_availability()

    def _publish_availability(self) -> None:
        self._broker.publish(self._topics.availability, "online" if self._online else "offline", retain=True)

    def _announce(self, configs: dict[str, str]) -> None:
        before, self._configs = self._configs, configs
        for topic in before.keys() - configs.keys():
            self._withdraw(topic)
        for topic, payload in configs.items():
            if topic not in before and "/binary_sensor/" in topic:
                self._broker.publish(self._topics.sound_of(topic), "OFF", retain=True)
            if before.get(topic) != payload:
                self._broker.publish(topic, payload, retain=True)

    def _withdraw(self, config_topic: str) -> None:
        for topic in (config_topic, self._topics.sound_of(config_topic)):
            self._broker.publish(topic, "", retain=True)

    def _deliver(self, held: Held) -> None:
        self._broker.publish(self._topics.event, _payload(held))
        if held.record["type"] == "start":
            self._recent.append((time.monotonic(), held))
            self._switch_on(held)
        else:
            self._switch_off(held.record["label"])

    def _switch_on(self, start: Held) -> None:
        if self._setup and (label := start.record["label"]) in self._setup.reported:
            self._broker.publish(self._topics.heard(label), _payload(start))
            self._broker.publish(self._topics.sound(label), "ON")

    def _switch_off(self, label: str) -> None:
        if self._setup and label in self._setup.reported:
            self._broker.publish(self._topics.sound(label), "OFF", retain=True)

    def _resume(self) -> None:
        """A sound that goes on is news, however long ago it started."""
        for start in self._sounding.values():
            if start not in self._broker.waiting:
                self._switch_on(start)

    def _note_level(self, update: Update) -> None:
        """The mean power since the last report."""
        self._energy += len(update.audio) * 10 ** (update.listener.level_db / 10)
        self._samples += len(update.audio) * bool(update.listener.time)
        if self._samples and self._broker.connected and time.monotonic() >= self._level_due:
            self._broker.publish(self._topics.level, f"{decibels(self._energy / self._samples):.1f}")
            self._energy, self._samples, self._level_due = 0.0, 0, time.monotonic() + LEVEL_EVERY_S

    def _greet(self) -> None:
        configs, self._configs = self._configs, {}
        self._announce(configs)
        self._broker.publish(self._topics.health, json.dumps(self._health), retain=True)
        self._publish_availability()
        self._resume()
        self._client.subscribe([(self._topics.sound_configs, 0), (BIRTH, 0)])

    def _on_message(self, client: Client, _: object, message: MQTTMessage) -> None:
        with self._broker.lock:
            if message.topic == BIRTH:
                if message.payload == b"online" and not message.retain:
                    self._repeat_recent()
            elif message.retain and message.topic not in self._configs:  # a sound was forgotten while we were away
                self._withdraw(message.topic)

    def _repeat_recent(self) -> None:
        """The sensors alone, for a Home Assistant that was not there to see them."""
        recent = {start.record["label"]: start for at, start in self._recent if time.monotonic() - at <= REJOINING_S}
        for label, start in recent.items():
            if label not in self._sounding:
                self._switch_on(start)
                self._switch_off(label)
        self._recent.clear()
        self._resume()


def _payload(held: Held) -> str:
    late_s = time.monotonic() - held.since
    return json.dumps(held.record | ({"late_s": round(late_s, 1)} if late_s >= LATE_S else {}))
