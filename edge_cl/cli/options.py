"""Options that several commands share."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from edge_cl.model.graphs import PACKAGES
from edge_cl.runtime import Recognizer

PATH = click.Path(path_type=Path, readable=False)  # whoever opens it reports a failure in its own words

as_json = click.option("--json", "as_json", is_flag=True, help="Write JSON, one object a line.")
device = click.option("--device", help="The microphone's number or name. See `edge-cl devices`.")
state = click.option("--state", type=PATH, envvar="EDGE_CL_STATE", metavar="DIR", help="Where learning is kept.")
model = click.option("--model", type=PATH, envvar="EDGE_CL_MODEL", metavar="BUNDLE", help="Another model bundle.")
runtime = click.option(
    "--runtime", type=click.Choice(list(PACKAGES)), envvar="EDGE_CL_RUNTIME", help="Default: the first installed."
)


def with_recognizer(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds --state, --model and --runtime, and passes the recognizer that they describe."""

    @functools.wraps(command)
    def run(state: Path | None, model: Path | None, runtime: str | None, **arguments: Any) -> Any:
        return command(Recognizer(state, model, runtime), **arguments)

    return state(model(runtime(run)))
