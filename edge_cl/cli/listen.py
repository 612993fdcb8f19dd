"""`listen` and `devices`."""

from __future__ import annotations

import platform
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict
from typing import Any

import click
import numpy as np

from edge_cl.arrays import Floats
from edge_cl.cli import options
from edge_cl.cli.config import read_config
from edge_cl.cli.sources import source_of, source_options
from edge_cl.cli.stopping import Stop
from edge_cl.cli.wiring import Settings, outputs_of
from edge_cl.detect.events import Event
from edge_cl.detect.listener import Listener
from edge_cl.errors import EdgeError
from edge_cl.learn.records import clean_name, spelling
from edge_cl.outputs import Output, Update
from edge_cl.outputs.jsonl import print_json
from edge_cl.outputs.text import log_changes, spooled
from edge_cl.recognizer import Recognizer


@click.command()
@source_options
@options.as_json
@click.option("--only", multiple=True, metavar="LABELS", help="Report only these labels, separated by commas.")
@click.option("--exclude", multiple=True, metavar="LABELS", help="Never report these labels.")
@click.option("--sensitivity", multiple=True, metavar="[LABEL=]X", help="From 0 to 1; default 0.5. Repeatable.")
@click.option("--name", help="This listener's name in events and in Home Assistant. Default: the host's.")
@click.option("--hook", metavar="COMMAND", help="Run this for each event, which it gets as JSON on standard input.")
@click.option("--hook-health", is_flag=True, help="Also run the hook when a fault or a warning appears or clears.")
@click.option("--mqtt", metavar="URL", help="Publish to this broker: mqtt://USER@HOST:PORT, or mqtts:// for TLS.")
@click.option("--mqtt-password", envvar="EDGE_CL_MQTT_PASSWORD", show_envvar=True, help="Better given in --config.")
@click.option("--mqtt-ca", type=options.PATH, metavar="FILE", help="The certificate to trust, if not the system's.")
@click.option("--mqtt-prefix", default="homeassistant", show_default=True, help="Of Home Assistant's discovery.")
@click.option("--web", is_flag=True, help="Serve a page that shows what is heard, and learns from corrections.")
@click.option("--web-host", default="127.0.0.1", show_default=True, help="Any but loopback needs a token.")
@click.option("--web-port", type=click.IntRange(0, 65_535), default=8765, show_default=True, help="0 takes a free one.")
@click.option("--web-token", envvar="EDGE_CL_WEB_TOKEN", show_envvar=True, help="The page's password.")
@click.option(
    "--config", type=options.PATH, is_eager=True, expose_value=False, callback=read_config, help="These, as TOML."
)
@options.with_recognizer
def listen(
    recognizer: Recognizer,
    only: tuple[str, ...],
    exclude: tuple[str, ...],
    sensitivity: tuple[str, ...],
    name: str | None,
    **others: Any,
) -> None:
    """Report sounds as they start and end.

    SOURCE is an audio file, an rtsp:// URL, or - for a recording or raw s16le on standard input.
    Without it, the microphone.
    """
    settings, known = Settings(name=clean_name(name or platform.node() or "edge-cl"), **others), recognizer.labels
    listener = recognizer.listener(
        only=_labels(only, known) if only else None, exclude=_labels(exclude, known), **_sensitivities(sensitivity)
    )
    stop = Stop()
    with suppress(BrokenPipeError), spooled(settings.live, stop.patient) as streams, ExitStack() as stack:
        (blocks, feed), lender = source_of(settings, recognizer, stack), None
        if settings.live:
            from edge_cl.audio.sharing import Lender

            lender = Lender(recognizer.state, recognizer.sample_rate)
        wanted = outputs_of(settings, recognizer, lender, streams, stop.patient)
        outputs = [stack.enter_context(closing(output)) for output in wanted]
        said: tuple[str, ...] = ()
        begun = not settings.live
        for audio, events in _heard(listener, stop.until_signal(blocks)):
            trouble, dropped_s = (feed.trouble, feed.dropped_s) if feed else (None, 0.0)
            events += listener.interrupt() if trouble else []
            begun = begun or len(audio) > 0
            trouble = trouble or _other_trouble(listener, begun)
            warnings = (*listener.warnings, *(feed.warnings if feed else ()))
            if warnings != said:
                log_changes(said, warnings)
                said = warnings
            _show(Update(listener, audio, events, settings.name, settings.live, trouble, dropped_s, warnings), outputs)
            if lender:
                lender.lend(audio, [settings.device or "", feed.origin.name if feed else ""])


def _other_trouble(listener: Listener, begun: bool) -> str | None:
    """How a listener can be deaf although its source has no fault."""
    if not begun:
        return "no audio has arrived yet"
    return None if listener.setup.reported else "none of the wanted labels exists"


def _show(update: Update, outputs: list[Output]) -> None:
    for output in outputs:
        faults = [fault for other in outputs if other is not output and (fault := other.fault)]
        output.show(update._replace(warnings=(*update.warnings, *faults)) if faults else update)


def _heard(listener: Listener, blocks: Iterator[Floats]) -> Iterator[tuple[Floats, list[Event]]]:
    """However the audio ends, every event that started gets its end."""
    nothing = np.zeros(0, np.float32)
    try:
        yield from ((block, listener.push(block)) for block in blocks)
    except EdgeError:
        yield nothing, listener.finish()
        raise
    yield nothing, listener.finish()


def _labels(values: tuple[str, ...], known: list[str]) -> list[str]:
    """A taught label may itself hold a comma."""
    return [label for value in values for label in ([value] if spelling(value, known) in known else value.split(","))]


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
    from edge_cl.audio.capture import microphones

    for one in microphones():
        if as_json:
            print_json(asdict(one))
        else:
            default = ", default" if one.default else ""
            click.echo(f"{one.index:>3}  {one.name}  ({one.channels} channels, {one.sample_rate} Hz{default})")
