"""`teach`, `ignore` and `enroll-domain`."""

from __future__ import annotations

from pathlib import Path

import click

from edge_cl.audio.files import labelled_files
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
@takes
@seconds
@options.with_recognizer
def teach(
    recognizer: Recognizer, label: str, files: tuple[Path, ...], device: str | None, takes: int, seconds: float
) -> None:
    """Learn a sound. Each of FILES holds it once or several times; without any, record it at the microphone."""
    lesson = recognizer.teach(label, files or takes_of_a_sound(recognizer, device, takes, seconds))
    _report(f"Learned {label}", lesson)
    if lesson.resembles:
        click.echo(
            f"Warning: {label} is easily confused with {lesson.resembles}. `edge-cl undo` takes it back.", err=True
        )


@click.command()
@click.argument("name")
@files
@options.device
@takes
@seconds
@options.force
@options.with_recognizer
def ignore(
    recognizer: Recognizer,
    name: str,
    files: tuple[Path, ...],
    device: str | None,
    takes: int,
    seconds: float,
    force: bool,
) -> None:
    """Learn a sound that must never raise an event. FILES are as for `teach`."""
    examples = files or takes_of_a_sound(recognizer, device, takes, seconds)
    _report(f"Learned to ignore {name}", recognizer.ignore(name, examples, force=force))


def _report(outcome: str, lesson: Lesson) -> None:
    click.echo(f"{outcome} from {lesson.examples} example{'s' * (lesson.examples != 1)}.")
    if lesson.clipped:
        click.echo("Warning: a recording is clipped. Lower the gain or step back, then undo and try again.", err=True)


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
@options.force
@options.with_recognizer
def enroll_domain(
    recognizer: Recognizer, name: str, sources: tuple[Path, ...], device: str | None, seconds: float, force: bool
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
        recordings if sources else [place_recording(recognizer, device, seconds)],
        examples,
        force=force,
    )
    heard = ["its background"] if recordings or not sources else []
    heard += [f"{sum(map(len, examples.values()))} labelled clips"] if examples else []
    new = sorted(set(recognizer.labels) - known)
    click.echo(f"Enrolled {name} from {' and '.join(heard)}." + (f" New sounds: {', '.join(new)}." if new else ""))
