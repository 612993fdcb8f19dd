"""`status` and `forget`: what has been learned."""

from __future__ import annotations

import textwrap

import click

from edge_cl.cli import options
from edge_cl.outputs.jsonl import print_json
from edge_cl.runtime import Recognizer


@click.command()
@options.as_json
@options.with_recognizer
def status(recognizer: Recognizer, as_json: bool) -> None:
    """Show the model and what has been learned."""
    facts = recognizer.status()
    if as_json:
        print_json(facts)
        return
    taught = [f"{label} ({count} examples)" for label, count in facts["taught"].items()]
    domains = [
        f"{name} ({domain['background_s']:.0f} s of background, {sum(domain['examples'].values())} labelled clips)"
        for name, domain in facts["domains"].items()
    ]
    rows = {
        "State": facts["state"],
        "Model": f"{facts['model']} on {facts['runtime']}",
        "Taught": ", ".join(taught) or "nothing yet",
        "Domains": ", ".join(domains) or "none yet",
        "Labels": textwrap.fill(", ".join(facts["labels"]), 100),
    }
    for title, text in rows.items():
        click.echo(f"{title:<9}" + text.replace("\n", "\n" + " " * 9))


@click.command()
@click.argument("name")
@options.with_recognizer
def forget(recognizer: Recognizer, name: str) -> None:
    """Erase a domain, or all that was learned of a sound."""
    recognizer.forget(name)
    click.echo(f"Forgot {name}.")
