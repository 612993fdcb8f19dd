"""`teach`, `ignore` and `enroll-domain`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import click

from edge_cl.audio.files import labelled_files, stream_file
from edge_cl.audio.inputs import Audio
from edge_cl.cli import options
from edge_cl.cli.recording import place_recording, takes_of_a_sound
from edge_cl.learn.enrolment import SHORTEST_PLACE_S
from edge_cl.learn.lessons import Lesson
from edge_cl.recognizer import Recognizer

files = click.argument("files", nargs=-1, type=options.PATH)
takes = click.option("--takes", type=click.IntRange(1, 20), default=3, show_default=True, help="Examples to record.")
seconds = click.option("--seconds", type=click.FloatRange(1, 60), default=4, show_default=True, help="Of each take.")


@click.command()
@click.argument("label")
@files
@options.device
@options.channel
@takes
@seconds
@options.with_recognizer
def teach(
    recognizer: Recognizer,
    label: str,
    files: tuple[Path, ...],
    device: str | None,
    channel: int | None,
    takes: int,
    seconds: float,
) -> None:
    """Learn a sound. Each of FILES holds it once or several times; without any, record it at the microphone."""
    lesson = recognizer.teach(
        label, _opened(files, channel, recognizer) or takes_of_a_sound(recognizer, device, takes, seconds, channel)
    )
    _report(f"Learned {label}", lesson)


@click.command()
@click.argument("name")
@files
@options.device
@options.channel
@takes
@seconds
@options.force
@options.with_recognizer
def ignore(
    recognizer: Recognizer,
    name: str,
    files: tuple[Path, ...],
    device: str | None,
    channel: int | None,
    takes: int,
    seconds: float,
    force: bool,
) -> None:
    """Learn a sound that must never raise an event. FILES are as for `teach`."""
    examples = _opened(files, channel, recognizer) or takes_of_a_sound(recognizer, device, takes, seconds, channel)
    _report(f"Learned to ignore {name}", recognizer.ignore(name, examples, force=force))


def _opened(files: Sequence[Path], channel: int | None, recognizer: Recognizer) -> list[Audio]:
    return [stream_file(file, recognizer.sample_rate, channel) if channel else file for file in files]


def _report(outcome: str, lesson: Lesson) -> None:
    click.echo(lesson.told(outcome))
    for warning in lesson.warnings:
        click.echo(f"Warning: {warning} `edge-cl undo` takes the lesson back.", err=True)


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
@options.channel
@click.option(
    "--seconds", type=click.FloatRange(SHORTEST_PLACE_S, 3600), default=30, show_default=True, help="Time to listen."
)
@options.force
@options.with_recognizer
def enroll_domain(
    recognizer: Recognizer,
    name: str,
    sources: tuple[Path, ...],
    device: str | None,
    channel: int | None,
    seconds: float,
    force: bool,
) -> None:
    """Adapt to a place. Without --from, listen to it through the microphone."""
    examples: dict[str, list[Path]] = {}
    for folder in filter(Path.is_dir, sources):
        for label, files in labelled_files(folder).items():
            examples.setdefault(label, []).extend(files)
    recordings = [source for source in sources if not source.is_dir()]
    known = set(recognizer.labels)
    recognizer.enroll_domain(
        name,
        _opened(recordings, channel, recognizer)
        if sources
        else [place_recording(recognizer, device, seconds, channel)],
        {label: _opened(files, channel, recognizer) for label, files in examples.items()},
        force=force,
    )
    heard = ["its background"] if recordings or not sources else []
    heard += [f"{sum(map(len, examples.values()))} labelled clips"] if examples else []
    new = sorted(set(recognizer.labels) - known)
    click.echo(f"Enrolled {name} from {' and '.join(heard)}." + (f" New sounds: {', '.join(new)}." if new else ""))
