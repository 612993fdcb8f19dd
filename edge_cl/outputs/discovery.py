"""The MQTT topics of one listener, and its entities as Home Assistant's discovery describes them."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterable
from importlib.metadata import version
from typing import Any


def topic_level(name: str) -> str:
    """Only letters, digits, `_` and `-` may stand in an id. A name with anything else gets a hash, to stay unique."""
    plain = re.sub(r"[^A-Za-z0-9_-]+", "_", name).strip("_")[:40]
    return name if plain == name else f"{plain}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


class Topics:
    def __init__(self, device: str, discovery_prefix: str) -> None:
        self.node, self._device, self._prefix = f"edge-cl-{topic_level(device)}", device, discovery_prefix
        self._base, self._version = f"edge-cl/{topic_level(device)}", version("edge-cl")
        self.availability, self.event, self.level = (
            f"{self._base}/{leaf}" for leaf in ("availability", "event", "level")
        )
        self.sound_configs = f"{discovery_prefix}/binary_sensor/{self.node}/+/config"

    def sound(self, label: str) -> str:
        return f"{self._base}/sound/{topic_level(label)}"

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
        shared = {"availability_topic": self.availability, "device": device, "origin": {"name": "edge-cl"}}

        def entity(component: str, name: str, **own: Any) -> tuple[str, str]:
            topic = f"{self._prefix}/{component}/{self.node}/{topic_level(name)}/config"
            return topic, json.dumps(
                shared | own | {"unique_id": f"{self.node}/{component}/{topic_level(name)}", "name": name}
            )

        level = {"state_topic": self.level, "unit_of_measurement": "dBFS", "state_class": "measurement"}
        sounds = (
            entity("binary_sensor", label, state_topic=self.sound(label), device_class="sound") for label in labels
        )
        return dict([entity("sensor", "level", icon="mdi:waveform", **level), *sounds])
