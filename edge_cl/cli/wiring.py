"""From `listen`'s settings to its source and its outputs. Each is imported only if it is used."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from edge_cl.arrays import Floats
from edge_cl.errors import EdgeError
from edge_cl.outputs import Output
from edge_cl.outputs.text import Lines
from edge_cl.recognizer import Recognizer

if TYPE_CHECKING:
    from edge_cl.audio.feed import Feed
    from edge_cl.audio.sharing import Lender


@dataclass(frozen=True, repr=False)
class Settings:
    source: str | None
    device: str | None
    rate: int
    channels: int
    as_json: bool
    name: str
    hook: str | None
    mqtt: str | None
    mqtt_password: str | None
    mqtt_ca: Path | None
    mqtt_prefix: str
    web: bool
    web_host: str
    web_port: int
    web_token: str | None

    @property
    def live(self) -> bool:
        return self.source in (None, "-") or "://" in str(self.source)


def source_of(settings: Settings, recognizer: Recognizer, stack: ExitStack) -> tuple[Iterator[Floats], Feed | None]:
    """A live source is read once for each of the profile's hops, in whole hops of the model."""
    source, rate, profile = settings.source, recognizer.sample_rate, recognizer.model.profile
    block_s = recognizer.hop_s * max(1, round(profile.hop_s / recognizer.hop_s))
    if source and settings.device:
        raise EdgeError("give a SOURCE or --device, not both")
    if not settings.live:
        return recognizer.blocks(Path(str(source))), None
    if source == "-":
        from edge_cl.audio.pipe import PcmFormat, stream_pipe

        pipe = stack.enter_context(open(0, "rb", closefd=False))  # noqa: SIM115
        return stream_pipe(pipe, PcmFormat(settings.rate, settings.channels), rate, block_s), None
    from edge_cl.audio.capture import require_portaudio
    from edge_cl.audio.feed import Feed
    from edge_cl.audio.origins import CameraOrigin
    from edge_cl.cli.recording import microphone_feed

    if source:
        feed = Feed(CameraOrigin(source, rate), rate, block_s, profile.capture_buffer_s)
    else:
        require_portaudio()
        feed = microphone_feed(recognizer, settings.device, block_s)
    return stack.enter_context(closing(feed.forever())), feed


def outputs_of(settings: Settings, recognizer: Recognizer, lender: Lender | None) -> Iterator[Output]:
    if settings.live and not settings.as_json and sys.stdout.isatty():
        from edge_cl.outputs.terminal import LiveView

        yield LiveView()
    else:
        yield Lines(settings.as_json)
    if settings.hook:
        from edge_cl.outputs.hook import Hook

        yield Hook(settings.hook)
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
