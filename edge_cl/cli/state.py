"""The commands that show, erase, take back, copy and move what has been learned."""

from __future__ import annotations

import os
import textwrap
from pathlib import Path

import click

from edge_cl.audio.files import audio_files, stream_file
from edge_cl.cli import options
from edge_cl.cli.recording import place_recording
from edge_cl.learn.records import clean_name
from edge_cl.outputs.jsonl import print_json
from edge_cl.recognizer import Recognizer
from edge_cl.state import backup as backups
from edge_cl.state.store import Store


@click.command()
@options.as_json
@options.with_recognizer
def status(recognizer: Recognizer, as_json: bool) -> None:
    """Show the model and what has been learned."""
    facts = recognizer.status()
    if as_json:
        print_json(facts)
        return
    taught, ignored = ([f"{name} ({n} examples)" for name, n in facts[key].items()] for key in ("taught", "ignored"))
    domains = [
        f"{name} ({domain['background_s']:.0f} s of background, {sum(domain['examples'].values())} labelled clips)"
        for name, domain in facts["domains"].items()
    ]
    other = f"; `edge-cl update` moves to the embedded {facts['embedded_model']}"
    outdated = facts["model"] != facts["embedded_model"] and not facts["custom_model"]
    rows = {
        "State": facts["state"],
        "Model": f"{facts['model']} on {facts['runtime']}" + other * outdated,
        "Taught": ", ".join(taught) or "nothing yet",
        "Ignored": ", ".join(ignored) or "nothing yet",
        "Domains": ", ".join(domains) or "none yet",
        "Undo": facts["undo"][0] if facts["undo"] else "nothing",
        "Labels": textwrap.fill(", ".join(facts["labels"]), 100),
    }
    for title, text in rows.items():
        click.echo(f"{title:<9}" + text.replace("\n", "\n" + " " * 9))
    for warning in facts["warnings"]:
        click.echo(f"{'Warning':<9}{warning}")


@click.command()
@click.argument("name", required=False)
@click.option("--damaged", is_flag=True, help="In place of NAME: go on without what damage has destroyed.")
@options.with_store
def forget(store: Store, name: str | None, damaged: bool) -> None:
    """Erase a domain or a sound for good. It also clears the undo history."""
    if damaged == (name is not None):
        raise click.UsageError("give either a NAME or --damaged")
    if name is None:
        store.forget_damaged()
    _report(store, "Forgot what was damaged." if name is None else store.forget(clean_name(name)))


def _report(store: Store, outcome: str) -> None:
    click.echo(outcome)
    saved = store.read()
    warnings = list(store.losses(saved))
    if saved.model and not store.copy(saved.model):
        warnings.append(f"Lessons are at risk: {store.missing(saved.model)}.")
    for warning in warnings:
        click.echo(f"Warning: {warning}", err=True)


@click.command()
@options.with_store
def undo(store: Store) -> None:
    """Take back the last change."""
    _report(store, f"Took back: {store.undo()}.")


@click.command()
@click.argument("file", type=options.PATH)
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
@options.with_store
def backup(store: Store, file: Path, force: bool) -> None:
    """Write all that was learned, and its model, to one file."""
    backups.back_up(store, file, force)
    _report(store, f"Wrote {file}.")


@click.command()
@click.argument("file", type=options.PATH)
@options.with_store
def restore(store: Store, file: Path) -> None:
    """Replace all that was learned with a backup, from any device."""
    backups.restore(store, file)
    _report(store, f"Restored {file}. `edge-cl undo` brings back what was here before.")


@click.command()
@click.argument("bundle", required=False, type=options.PATH)
@click.option("--from", "sources", multiple=True, type=options.PATH, help="Audio, or a folder of it. Repeatable.")
@click.option("--seconds", type=click.FloatRange(1, 3600), help="Also listen to the microphone for this long.")
@options.device
@options.channel
@options.force
@options.device_options
def update(
    bundle: Path | None,
    sources: tuple[Path, ...],
    seconds: float | None,
    device: str | None,
    channel: int | None,
    force: bool,
    state: Path | None,
    model: Path | None,
    runtime: str | None,
    profile: str | None,
) -> None:
    """Move to another model, with all that was learned.

    BUNDLE is a file, or `embedded`. By default it is --model, else the embedded one unless the state's is custom.
    """
    named = os.environ.pop("EDGE_CL_MODEL", None)  # here it is where to go, and not what to run
    recognizer = Recognizer(state, None, runtime, profile)
    files = [file for source in sources for file in (audio_files(source) if source.is_dir() else [source])]
    given = [stream_file(file, recognizer.sample_rate, channel) if channel else file for file in files]
    live = [place_recording(recognizer, device, seconds, channel)] if seconds else []
    recognised = recognizer.update(bundle or model or named, [*live, *given], force=force)
    model_id = recognizer.status()["model"]
    if recognised is None:
        click.echo(f"Already on model {model_id}.")
    else:
        click.echo(f"Moved to model {model_id}. `edge-cl undo` goes back.")
        if recognised < 1:
            click.echo(f"The transfer recognised {recognised:.0%} of held-out sounds. Try each taught sound once.")
