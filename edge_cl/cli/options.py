"""Options that several commands share."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from edge_cl.model.graphs import PACKAGES
from edge_cl.runtime import Recognizer
from edge_cl.store import Store

PATH = click.Path(path_type=Path, readable=False)  # whoever opens it reports a failure in its own words

as_json = click.option("--json", "as_json", is_flag=True, help="Write JSON, one object a line.")
device = click.option("--device", help="The microphone's number or name. See `edge-cl devices`.")
force = click.option("--force", is_flag=True, help="Go ahead even if a taught sound would be masked.")
state = click.option("--state", type=PATH, metavar="DIR", help="Where learning is kept.")
model = click.option("--model", type=PATH, metavar="BUNDLE", help="Another model bundle.")
runtime = click.option("--runtime", type=click.Choice(list(PACKAGES)), help="Default: the first installed.")


def with_recognizer(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds --state, --model and --runtime, and passes the recognizer that they describe."""

    @functools.wraps(command)
    def run(state: Path | None, model: Path | None, runtime: str | None, **arguments: Any) -> Any:
        return command(Recognizer(state, model, runtime), **arguments)

    return state(model(runtime(run)))


def with_store(command: Callable[..., Any]) -> Callable[..., Any]:
    """The same options for a command that runs no model, and so works whichever one the state belongs to."""

    @functools.wraps(command)
    def run(state: Path | None, model: Path | None, runtime: str | None, **arguments: Any) -> Any:
        return command(Store(state), **arguments)

    return state(model(runtime(run)))
