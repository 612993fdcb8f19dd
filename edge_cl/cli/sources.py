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
from edge_cl.cli import options
from edge_cl.errors import EdgeError
from edge_cl.recognizer import Recognizer

if TYPE_CHECKING:
    from edge_cl.audio.feed import Feed


def source_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """One for each field of `SourceSettings`."""
    for option in (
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

    @property
    def live(self) -> bool:
        return self.source in (None, "-") or "://" in str(self.source)


def source_of(
    settings: SourceSettings, recognizer: Recognizer, stack: ExitStack
) -> tuple[Iterator[Floats], Feed | None]:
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
