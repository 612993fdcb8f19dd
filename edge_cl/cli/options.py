"""Options that several commands share."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from edge_cl.audio.convert import MOST_CHANNELS
from edge_cl.model.runtimes import PACKAGES
from edge_cl.recognizer import Recognizer
from edge_cl.state.store import Store

PATH = click.Path(path_type=Path, readable=False)  # whoever opens it reports a failure in its own words

as_json = click.option("--json", "as_json", is_flag=True, help="Write JSON, one object a line.")
device = click.option("--device", help="The microphone's number or name. See `edge-cl devices`.")
channel = click.option(
    "--channel", type=click.IntRange(1, MOST_CHANNELS), metavar="N", help="Take only this channel, counted from 1."
)
force = click.option("--force", is_flag=True, help="Go ahead even if a taught sound would be masked.")
state = click.option("--state", type=PATH, metavar="DIR", help="Where learning is kept.")
model = click.option("--model", type=PATH, metavar="BUNDLE", help="Another model bundle.")
runtime = click.option("--runtime", type=click.Choice(list(PACKAGES)), help="Default: the first installed.")
profile = click.option("--profile", metavar="NAME", help="A firmware profile's name or TOML file.")


def device_options(command: Callable[..., Any]) -> Callable[..., Any]:
    return state(model(runtime(profile(command))))


def _passing(make: Callable[..., object]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A decorator that adds the device's options, and passes the command what `make` makes of them."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def run(**arguments: Any) -> Any:
            return command(make(*map(arguments.pop, ("state", "model", "runtime", "profile"))), **arguments)

        return device_options(run)

    return decorate


with_recognizer = _passing(Recognizer)
with_store = _passing(lambda state, *_: Store(state))  # runs no model, so it works whichever one the state belongs to
