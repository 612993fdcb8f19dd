"""From `listen`'s settings to its audio. Each kind of source is imported only if it is used."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edge_cl.arrays import Floats
from edge_cl.audio.convert import MOST_CHANNELS
from edge_cl.audio.files import stream_file
from edge_cl.cli import options
from edge_cl.errors import EdgeError
from edge_cl.recognizer import Recognizer

if TYPE_CHECKING:
    from edge_cl.audio.feed import Feed, Origin


def source_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """One for each field of `SourceSettings`."""
    for option in (
        click.option("--camera-ca", type=options.PATH, metavar="FILE", help="The certificate to trust for rtsps://."),
        click.option("--gated", is_flag=True, help="The source sends zeros when it is quiet, so they are no fault."),
        options.channel,
        click.option(
            "--channels", type=click.IntRange(1, MOST_CHANNELS), default=1, help="Channels of raw standard input."
        ),
        click.option("--rate", type=click.IntRange(min=1), default=16_000, help="Sample rate of raw standard input."),
        options.device,
        click.argument("source", required=False),
    ):
        command = option(command)
    return command


@dataclass(frozen=True, repr=False)
class SourceSettings:
    source: str | None
    device: str | None
    rate: int
    channels: int
    channel: int | None
    gated: bool
    camera_ca: Path | None

    @property
    def live(self) -> bool:
        return self.source in (None, "-") or "://" in str(self.source)


def source_of(
    settings: SourceSettings, recognizer: Recognizer, stack: ExitStack
) -> tuple[Iterator[Floats], Feed | None]:
    """A live source is read once for each of the profile's hops, in whole hops of the model."""
    if settings.source and settings.device:
        raise EdgeError("give a SOURCE or --device, not both")
    if not settings.live:
        return stream_file(Path(str(settings.source)), recognizer.sample_rate, settings.channel), None
    from edge_cl.audio.feed import Feed

    block_s = recognizer.hop_s * max(1, round(recognizer.model.profile.hop_s / recognizer.hop_s))
    origin = _origin(settings, recognizer, block_s)
    feed = Feed(origin, recognizer.sample_rate, block_s, settings.channel, settings.gated)
    return stack.enter_context(closing(feed.forever())), feed


def _origin(settings: SourceSettings, recognizer: Recognizer, block_s: float) -> Origin:
    if settings.source == "-":
        from edge_cl.audio.pcm import Pcm
        from edge_cl.audio.pipe import Pipe

        return Pipe(Pcm(settings.rate, settings.channels), recognizer.sample_rate, block_s)
    if settings.source:
        from edge_cl.audio.origins import Camera

        buffer_s = recognizer.model.profile.capture_buffer_s
        return Camera(settings.source, settings.camera_ca, recognizer.sample_rate, block_s, buffer_s)
    from edge_cl.audio.capture import require_portaudio
    from edge_cl.cli.recording import microphone

    require_portaudio()
    return microphone(recognizer, settings.device, settings.channel, block_s)
