"""`listen` and `devices`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from edge_cl.arrays import Floats
from edge_cl.audio.convert import MOST_CHANNELS
from edge_cl.cli import options
from edge_cl.cli.stopping import until_signal
from edge_cl.errors import EdgeError
from edge_cl.events import Event
from edge_cl.listener import Listener
from edge_cl.outputs.jsonl import print_json
from edge_cl.outputs.text import describe
from edge_cl.runtime import Recognizer


@click.command()
@click.argument("source", required=False)
@options.as_json
@options.device
@click.option("--only", multiple=True, metavar="LABELS", help="Report only these labels, separated by commas.")
@click.option("--exclude", multiple=True, metavar="LABELS", help="Never report these labels.")
@click.option("--sensitivity", multiple=True, metavar="[LABEL=]X", help="From 0 to 1; default 0.5. Repeatable.")
@click.option("--rate", type=click.IntRange(min=1), default=16_000, help="Sample rate of raw standard input.")
@click.option("--channels", type=click.IntRange(1, MOST_CHANNELS), default=1, help="Channels of raw standard input.")
@options.with_recognizer
def listen(
    recognizer: Recognizer,
    source: str | None,
    as_json: bool,
    device: str | None,
    only: tuple[str, ...],
    exclude: tuple[str, ...],
    sensitivity: tuple[str, ...],
    rate: int,
    channels: int,
) -> None:
    """Report sounds as they start and end.

    SOURCE is an audio file, or - for WAV or raw s16le on standard input. Without it, the microphone.
    """
    if source and device:
        raise EdgeError("give a SOURCE or --device, not both")
    known = recognizer.labels
    listener = recognizer.listener(
        only=_labels(only, known) if only else None, exclude=_labels(exclude, known), **_sensitivities(sensitivity)
    )
    live = source in (None, "-")
    with suppress(BrokenPipeError), ExitStack() as stack:
        blocks = _blocks(recognizer, source, device, rate, channels, stack)
        if live and not as_json and sys.stdout.isatty():
            from edge_cl.outputs.terminal import LiveView

            view = stack.enter_context(LiveView())
            for events in _until_stopped(listener, blocks):
                view.show(listener, events)
            return
        for events in _until_stopped(listener, blocks):
            for event in events:
                _print(event, as_json, live)


def _blocks(
    recognizer: Recognizer, source: str | None, device: str | None, rate: int, channels: int, stack: ExitStack
) -> Iterator[Floats]:
    if source is None:
        from edge_cl.audio.microphone import find_microphone, stream_microphone

        microphone = find_microphone(device)
        click.echo(f"Listening on {microphone.name}. Ctrl-C stops.", err=True)
        return stack.enter_context(closing(stream_microphone(microphone, recognizer.sample_rate, recognizer.hop_s)))
    if source == "-":
        from edge_cl.audio.pipe import PcmFormat, stream_pipe

        pipe = stack.enter_context(open(0, "rb", closefd=False))  # noqa: SIM115
        return stream_pipe(pipe, PcmFormat(rate, channels), recognizer.sample_rate, recognizer.hop_s)
    if "://" in source:
        raise EdgeError("URLs are not supported; pipe the stream in: ffmpeg -i URL -f wav - | edge-cl listen -")
    return recognizer.blocks(Path(source))


def _until_stopped(listener: Listener, blocks: Iterator[Floats]) -> Iterator[list[Event]]:
    """However the audio ends, every event that started gets its end."""
    try:
        yield from map(listener.push, until_signal(blocks))
    except EdgeError:
        yield listener.finish()
        raise
    yield listener.finish()


def _print(event: Event, as_json: bool, live: bool) -> None:
    now = datetime.now().astimezone() if live else None
    if as_json:
        print_json(asdict(event) | ({"timestamp": now.isoformat(timespec="milliseconds")} if now else {}))
    else:
        click.echo(describe(event, now))


def _labels(values: tuple[str, ...], known: list[str]) -> list[str]:
    """A taught label may itself hold a comma."""
    return [label for value in values for label in ([value] if value in known else value.split(","))]


def _sensitivities(values: tuple[str, ...]) -> dict[str, Any]:
    settings: dict[str, Any] = {"sensitivities": {}}
    for value in values:
        label, equals, number = value.rpartition("=")
        try:
            if equals:
                settings["sensitivities"][label] = float(number)
            else:
                settings["sensitivity"] = float(number)
        except ValueError:
            raise EdgeError(f"--sensitivity takes a number like 0.7, or dog=0.7; not '{value}'") from None
    return settings


@click.command()
@options.as_json
@options.state
@options.model
def devices(as_json: bool, **_: object) -> None:
    """List the microphones."""
    from edge_cl.audio.microphone import microphones

    for one in microphones():
        if as_json:
            print_json(asdict(one))
        else:
            default = ", default" if one.default else ""
            click.echo(f"{one.index:>3}  {one.name}  ({one.channels} channels, {one.sample_rate} Hz{default})")
