"""`classify`: one label for each file."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path

import click

from edge_cl.audio.files import stream_file
from edge_cl.cli import options, report
from edge_cl.errors import EdgeError
from edge_cl.outputs.jsonl import print_json
from edge_cl.recognizer import Recognizer


@click.command()
@click.argument("files", nargs=-1, required=True)
@options.as_json
@options.channel
@options.with_recognizer
def classify(recognizer: Recognizer, files: tuple[str, ...], as_json: bool, channel: int | None) -> int:
    """Name the main sound in each audio file."""
    failed = False
    for file in files:
        try:
            guess = recognizer.classify(stream_file(Path(file), recognizer.sample_rate, channel))
        except EdgeError as error:
            failed = True
            report(error)
            if as_json:  # keeps the lines in step with the files
                print_json({"file": file, "label": None, "score": 0.0, "confident": False, "error": str(error)})
            continue
        if as_json:
            print_json({"file": file} | asdict(guess))
        else:
            doubt = "" if guess.confident else "\tunsure"
            click.echo(f"{click.format_filename(file)}\t{guess.label}\t{guess.score:.2f}{doubt}")
    return int(failed)
