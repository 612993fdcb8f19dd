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
    from edge_cl.audio.feed import Feed


def microphone_feed(recognizer: Recognizer, device: str | None, block_s: float) -> Feed:
    from edge_cl.audio.capture import Request
    from edge_cl.audio.feed import Feed
    from edge_cl.audio.origins import MicrophoneOrigin

    profile, rate = recognizer.model.profile, recognizer.sample_rate
    origin = MicrophoneOrigin(Request(device, profile.capture_rate or rate, profile.capture_channels, block_s))
    return Feed(origin, rate, block_s, profile.capture_buffer_s)


@contextmanager
def live_audio(recognizer: Recognizer, device: str | None) -> Iterator[Iterator[Floats]]:
    """Entered once audio flows."""
    from edge_cl.audio.sharing import borrow

    if loan := borrow(recognizer.state, device):
        click.echo("Recording through the running listener.", err=True)
        source, rate = loan.blocks(guidance.BLOCK_S), loan.sample_rate
    else:
        source, rate = microphone_feed(recognizer, device, guidance.BLOCK_S).once(), recognizer.sample_rate
    with closing(source):
        blocks = filter(len, converted(source, rate, recognizer.sample_rate))
        yield chain([next(blocks)], blocks)


def place_recording(recognizer: Recognizer, device: str | None, seconds: float) -> Iterator[Floats]:
    from edge_cl.outputs.terminal import TerminalGuide

    with live_audio(recognizer, device) as blocks, TerminalGuide() as guide:
        yield from guidance.place_recording(blocks, recognizer.sample_rate, seconds, guide)


def takes_of_a_sound(recognizer: Recognizer, device: str | None, takes: int, seconds: float) -> Iterator[list[Floats]]:
    from edge_cl.outputs.terminal import TerminalGuide

    with live_audio(recognizer, device) as blocks, TerminalGuide() as guide:
        yield from guidance.takes_of_a_sound(blocks, recognizer.sample_rate, takes, seconds, guide)
