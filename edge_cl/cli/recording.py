"""Guided recording at the microphone. Every cue is visible, so that it works without hearing."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing

import click
import numpy as np

from edge_cl.arrays import Floats
from edge_cl.errors import EdgeError

BLOCK_S = 0.1
PAUSE_S = 2.0  # before each take; it also measures the room
LEAST_RISE = 2.0  # of a take's loudest block over the room, in amplitude


def place_recording(sample_rate: int, device: str | None, seconds: float) -> Iterator[Floats]:
    from edge_cl.audio.microphone import find_microphone, stream_microphone
    from edge_cl.outputs.terminal import metered

    with closing(stream_microphone(find_microphone(device), sample_rate, BLOCK_S)) as blocks:
        click.echo(f"Leave the place as it usually sounds, for {seconds:g} s. No audio is stored.", err=True)
        yield from metered(blocks, "listening", round(seconds * sample_rate), sample_rate)


def takes_of_a_sound(sample_rate: int, device: str | None, takes: int, seconds: float) -> Iterator[list[Floats]]:
    from edge_cl.audio.microphone import find_microphone, stream_microphone
    from edge_cl.outputs.terminal import metered

    with closing(stream_microphone(find_microphone(device), sample_rate, BLOCK_S)) as blocks:
        caught, room = 0, np.inf
        for _ in range(2 * takes):
            click.echo(f"Example {caught + 1} of {takes}: get ready.", err=True)
            pause = list(metered(blocks, "get ready", round(PAUSE_S * sample_rate), sample_rate))
            room = min(room, float(np.median(_levels(pause))))
            click.echo("Make the sound now.", err=True)
            take = list(metered(blocks, "recording", round(seconds * sample_rate), sample_rate))
            if max(_levels(take)) <= LEAST_RISE * room:
                click.echo("Nothing rose above the room's noise.", err=True)
                continue
            caught += 1
            click.echo(f"Caught example {caught} of {takes}.", err=True)
            yield take
            if caught == takes:
                return
    raise EdgeError("too few examples were heard, so nothing was learned; move closer, and keep the pauses quiet")


def _levels(blocks: list[Floats]) -> list[float]:
    return [float(block.std()) for block in blocks if len(block)]
