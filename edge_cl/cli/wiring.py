"""From `listen`'s settings to its outputs. Each is imported only if it is used."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from edge_cl.cli.sources import SourceSettings
from edge_cl.errors import EdgeError
from edge_cl.outputs import Output, Patience
from edge_cl.outputs.text import Lines, Streams
from edge_cl.recognizer import Recognizer

if TYPE_CHECKING:
    from edge_cl.audio.sharing import Lender


@dataclass(frozen=True, repr=False)
class Settings(SourceSettings):
    as_json: bool
    name: str
    hook: str | None
    hook_health: bool
    mqtt: str | None
    mqtt_password: str | None
    mqtt_ca: Path | None
    mqtt_prefix: str
    web: bool
    web_host: str
    web_port: int
    web_token: str | None


def outputs_of(
    settings: Settings, recognizer: Recognizer, lender: Lender | None, streams: Streams, patient: Patience
) -> Iterator[Output]:
    """They are closed in reverse, so those that say `offline` do so before any that is behind is waited for."""
    if settings.hook_health and not settings.hook:
        raise EdgeError("--hook-health needs a --hook")
    if settings.live and not settings.as_json and streams.out.is_terminal:
        from edge_cl.outputs.terminal import LiveView

        yield LiveView(streams.out)
    else:
        yield Lines(streams.out, settings.as_json)
    if settings.hook:
        from edge_cl.outputs.hook import Hook

        yield Hook(settings.hook, settings.hook_health, settings.live, streams.err, patient)
    if settings.mqtt:
        _require("mqtt", "paho")
        from edge_cl.outputs.mqtt import Mqtt

        yield Mqtt(settings.mqtt, settings.mqtt_password, settings.mqtt_ca, settings.mqtt_prefix, settings.name)
    if settings.web:
        if not lender:
            raise EdgeError("--web needs a live source: the microphone, a camera or standard input")
        _require("web", "flask", "waitress")
        from edge_cl.web.server import serve

        yield serve(recognizer, lender, settings.web_host, settings.web_port, settings.web_token)
    if address := os.environ.pop("NOTIFY_SOCKET", ""):
        from edge_cl.outputs.systemd import Watchdog

        yield Watchdog(address)


def _require(extra: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise EdgeError(f"--{extra} needs more packages; in edge-cl's source folder, run `pip install '.[{extra}]'`")
