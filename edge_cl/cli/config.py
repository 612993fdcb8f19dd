"""`listen --config FILE`: a TOML file whose keys are the options' names. The command line overrides it."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Any

import click

from edge_cl.errors import EdgeError


def read_config(context: click.Context, _: click.Parameter, path: Path | None) -> None:
    if path is None:
        return
    import difflib

    from edge_cl.settings import read_toml

    known = {one.opts[0].lstrip("-").replace("-", "_"): one for one in context.command.params if one.expose_value}
    context.default_map = {}
    for key, value in read_toml(path).items():
        if not (parameter := known.get(key.replace("-", "_"))):
            hint = "".join(f"; did you mean '{near}'?" for near in difflib.get_close_matches(key, known, 1))
            raise EdgeError(f"{path}: there is no setting '{key}'{hint}")
        try:
            context.default_map[str(parameter.name)] = parameter.type_cast_value(
                context, _typed(parameter, value, path)
            )
        except (click.BadParameter, TypeError) as error:
            raise EdgeError(f"{path}: '{key}': {error}") from None


def _typed(parameter: click.Parameter, value: Any, path: Path) -> Any:
    """As it would be typed. Paths are relative to the file."""
    if parameter.name == "sensitivity":
        pairs = value.items() if isinstance(value, dict) else [("default", value)]
        return [str(number) if label == "default" else f"{label}={number}" for label, number in pairs]
    if parameter.name == "hook" and isinstance(value, list):
        return shlex.join(map(str, value))
    if parameter.multiple:
        value = [value] if isinstance(value, str) else value
        if not isinstance(value, list) or not value or not all(isinstance(item, str) for item in value):
            raise TypeError('it takes a list of labels, such as ["dog", "siren"]')
        return value
    if isinstance(parameter.type, click.types.BoolParamType) != isinstance(value, bool):
        raise TypeError("it takes text or a number" if isinstance(value, bool) else "it takes true or false")
    if not isinstance(value, str | int):
        raise TypeError("it takes text in quotes, or a whole number")
    beside = path.parent / Path(str(value)).expanduser()
    is_file = parameter.name in ("profile", "source") and "://" not in str(value) and beside.is_file()
    return str(beside) if is_file or isinstance(parameter.type, click.Path) else value
