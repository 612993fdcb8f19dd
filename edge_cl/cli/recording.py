"""Live audio for the commands that record: from a running listener, or else from the microphone."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain
from typing import TYPE_CHECKING

import click

from edge_cl.arrays import Floats
from edge_cl.audio.convert import converted
from edge_cl.learn import guidance
from edge_cl.recognizer import Recognizer

if TYPE_CHECKING:
    from edge_cl.audio.feed import Feed, Origin


def microphone(recognizer: Recognizer, device: str | None, channel: int | None, block_s: float) -> Origin:
    from edge_cl.audio.capture import Request
    from edge_cl.audio.origins import Microphone

    profile = recognizer.model.profile
    rate = profile.capture_rate or recognizer.sample_rate
    return Microphone(Request(device, rate, profile.capture_channels, block_s, channel or 1), profile.capture_buffer_s)


@contextmanager
def live_audio(
    recognizer: Recognizer, device: str | None, channel: int | None = None
) -> Iterator[tuple[Iterator[Floats], Feed | None]]:
    """Entered once audio flows. A listener lends only its mix, so there is no feed then, and no choice of channel."""
    from edge_cl.audio.feed import Feed
    from edge_cl.audio.sharing import borrow

    feed, rate = None, recognizer.sample_rate
    if not channel and (loan := borrow(recognizer.state, device)):
        click.echo("Recording through the running listener.", err=True)
        source, rate = loan.blocks(guidance.BLOCK_S), loan.sample_rate
    else:
        feed = Feed(microphone(recognizer, device, channel, guidance.BLOCK_S), rate, guidance.BLOCK_S, channel)
        source = feed.once()
    with closing(source):
        blocks = filter(len, converted(source, rate, recognizer.sample_rate))
        yield chain([next(blocks)], blocks), feed


def place_recording(
    recognizer: Recognizer, device: str | None, seconds: float, channel: int | None = None
) -> Iterator[Floats]:
    from edge_cl.outputs.terminal import TerminalGuide

    with live_audio(recognizer, device, channel) as (blocks, _), TerminalGuide() as guide:
        yield from guidance.place_recording(blocks, recognizer.sample_rate, seconds, guide)


def takes_of_a_sound(
    recognizer: Recognizer, device: str | None, takes: int, seconds: float, channel: int | None = None
) -> Iterator[list[Floats]]:
    from edge_cl.outputs.terminal import TerminalGuide

    with live_audio(recognizer, device, channel) as (blocks, _), TerminalGuide() as guide:
        yield from guidance.takes_of_a_sound(blocks, recognizer.sample_rate, takes, seconds, guide)
