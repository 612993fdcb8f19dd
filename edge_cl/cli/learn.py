"""`teach` and `enroll-domain`, from files or guided at the microphone."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import click
import numpy as np

from edge_cl.arrays import Floats
from edge_cl.audio.files import labelled_files
from edge_cl.cli import options
from edge_cl.errors import EdgeError
from edge_cl.runtime import SHORTEST_PLACE_S, Recognizer

BLOCK_S = 0.1
PAUSE_S = 2.0  # before each take; it also measures the room
LEAST_RISE = 2.0  # of a take's loudest block over the room, in amplitude


@click.command()
@click.argument("label")
@click.argument("files", nargs=-1, type=options.PATH)
@options.device
@click.option("--takes", type=click.IntRange(1, 20), default=3, show_default=True, help="Examples to record.")
@click.option("--seconds", type=click.FloatRange(1, 60), default=4, show_default=True, help="Length of each take.")
@options.with_recognizer
def teach(
    recognizer: Recognizer, label: str, files: tuple[Path, ...], device: str | None, takes: int, seconds: float
) -> None:
    """Learn a sound. Each of FILES is one example; without any, record some at the microphone."""
    recognizer.teach(label, files or _takes(recognizer.sample_rate, device, takes, seconds))
    count = len(files) or takes
    click.echo(f"Learned {label} from {count} example{'s' * (count != 1)}.")


@click.command("enroll-domain")
@click.argument("name")
@click.option(
    "--from",
    "sources",
    multiple=True,
    type=options.PATH,
    help="A recording of the place, or a folder with a subfolder of clips per label. Repeatable.",
)
@options.device
@click.option(
    "--seconds", type=click.FloatRange(SHORTEST_PLACE_S, 3600), default=30, show_default=True, help="Time to listen."
)
@options.with_recognizer
def enroll_domain(
    recognizer: Recognizer, name: str, sources: tuple[Path, ...], device: str | None, seconds: float
) -> None:
    """Adapt to a place. Without --from, listen to it through the microphone."""
    examples: dict[str, list[Path]] = {}
    for folder in filter(Path.is_dir, sources):
        for label, files in labelled_files(folder).items():
            examples.setdefault(label, []).extend(files)
    recordings = [source for source in sources if not source.is_dir()]
    known = set(recognizer.labels)
    recognizer.enroll_domain(
        name, recordings if sources else [_place(recognizer.sample_rate, device, seconds)], examples
    )
    heard = ["its background"] if recordings or not sources else []
    heard += [f"{sum(map(len, examples.values()))} labelled clips"] if examples else []
    new = sorted(set(recognizer.labels) - known)
    click.echo(f"Enrolled {name} from {' and '.join(heard)}." + (f" New sounds: {', '.join(new)}." if new else ""))


def _place(sample_rate: int, device: str | None, seconds: float) -> Iterator[Floats]:
    from edge_cl.audio.microphone import find_microphone, stream_microphone
    from edge_cl.outputs.terminal import metered

    with closing(stream_microphone(find_microphone(device), sample_rate, BLOCK_S)) as blocks:
        click.echo(f"Leave the place as it usually sounds, for {seconds:g} s. No audio is stored.", err=True)
        yield from metered(blocks, "listening", round(seconds * sample_rate), sample_rate)


def _takes(sample_rate: int, device: str | None, takes: int, seconds: float) -> Iterator[list[Floats]]:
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
            yield take
            caught += 1
            if caught == takes:
                return
    raise EdgeError("too few examples were heard, so nothing was learned; move closer, and keep the pauses quiet")


def _levels(blocks: list[Floats]) -> list[float]:
    return [float(block.std()) for block in blocks if len(block)]
