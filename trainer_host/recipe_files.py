"""A recipe is data: a TOML file laid over its base, then the command line's overrides."""

from __future__ import annotations

import difflib
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from edge_cl.errors import EdgeError
from edge_cl.settings import read_toml
from trainer_host.recipe import Recipe

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).with_name("recipes").glob("*.toml"))}
FRACTIONS = ("_share", "_chance", "_range", "dropout")
MAY_BE_ZERO = (
    *FRACTIONS, "_weight", "weight_decay", "seed", "low_hz", "crag_warmup_epochs", "classes_per_task", "task_order",
    "latent_noise", "replay_grain", "label_spread", "domains_per_task", "time_pools", "patience", "gain_db",
    "calibration_plays",
)  # fmt: skip


def load_recipe(name: str, overrides: Sequence[str] = ()) -> Recipe:
    if name not in BUILT_IN and not Path(name).is_file():
        raise EdgeError(f"no recipe '{name}'; give a TOML file or one of: {', '.join(BUILT_IN)}")
    own = {"base": name} if name in BUILT_IN else read_toml(Path(name))
    values, changes = _built_in(own.pop("base", "edge")), list(own.items())
    changes += map(parsed_override, overrides)
    base_rate = values["sample_rate"]
    for key, value in changes:
        _assign(values, key, value)
    # At another sample rate, frames keep their duration and the bands their share of the spectrum.
    for key in {"frame_samples", "step_samples", "high_hz"} - dict(changes).keys():
        values[key] = type(values[key])(max(1, round(values[key] * values["sample_rate"] / base_rate)))
    return Recipe(**values)


def saved_recipe(values: dict[str, Any]) -> Recipe:
    """As a run or a bundle recorded it. A key that came later takes its default."""
    return Recipe(**_built_in("edge") | values)


def parsed_override(override: str) -> tuple[str, Any]:
    """`TABLE.KEY=VALUE` gives a table of one entry."""
    key, equals, text = (part.strip() for part in override.partition("="))
    if not equals:
        raise EdgeError(f"--set takes KEY=VALUE, not '{override}'")
    table, dot, entry = key.partition(".")
    return table, {entry: _parse(text)} if dot else _parse(text)


def _built_in(name: object) -> dict[str, Any]:
    if not isinstance(name, str) or name not in BUILT_IN:
        raise EdgeError(f"a recipe's base is one of {', '.join(BUILT_IN)}, not {name!r}")
    values = read_toml(BUILT_IN[name])
    if name == "edge":
        return values
    base = _built_in(values.pop("base", "edge"))
    return base | {key: base[key] | value if isinstance(value, dict) else value for key, value in values.items()}


def _parse(text: str) -> Any:
    """A TOML value; a bare word is a string."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def _assign(values: dict[str, Any], key: str, value: Any) -> None:
    if key not in values:
        hint = "".join(f"; did you mean '{near}'?" for near in difflib.get_close_matches(key, values, 1))
        raise EdgeError(f"a recipe has no key '{key}'{hint}")
    old = values[key]
    if type(old) is float and type(value) is int:
        value = float(value)
    if type(value) is not type(old) or not _in_range(key, value):
        example = "a table of strings" if isinstance(old, dict) else repr(old)
        raise EdgeError(f"the recipe's '{key}' cannot be {value!r}; it takes a value like {example}")
    values[key] = old | value if isinstance(old, dict) else value


def _in_range(key: str, value: Any) -> bool:
    if isinstance(value, dict):
        return all(isinstance(item, str) for item in value.values())
    if key == "floor_db":
        return True
    if key in ("companions", "labels", "domains", "promoted", "exact_speed"):
        return all(isinstance(item, str) for item in value)
    if isinstance(value, list):
        return bool(value) and all(type(item) is int and item > 0 for item in value)
    if type(value) in (int, float):
        above_least = value >= 0 if key.endswith(MAY_BE_ZERO) else value > 0
        return bool(above_least and value <= (1 if key.endswith(FRACTIONS) else 2**32))
    return True
