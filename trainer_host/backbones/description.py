"""What has to be known of someone else's model: a preset or a TOML file, then the command line's overrides."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from edge_cl.errors import EdgeError
from edge_cl.model.imported import Patch
from edge_cl.settings import read_toml
from trainer_host.recipe_files import parsed_override

PRESETS = {path.stem: path for path in sorted(Path(__file__).with_name("presets").glob("*.toml"))}
TYPES = {
    "int": (int,),
    "float": (int, float),
    "str": (str,),
    "bool": (bool,),
    "int | str": (int, str),
    "list[str]": (list,),
    "Patch | None": (Patch,),
}


@dataclass(frozen=True)
class Description:
    sample_rate: int = 16_000
    window_samples: int = 0  # 0: from the shape of the input
    hop_s: float = 0.48
    pooled_hops: int = 3
    features: int | str = ""  # a tensor's name or number; by default the first output
    root_features: bool = False  # suits features that come out of a ReLU
    scores: int | str = ""
    scores_are_logits: bool = False
    labels: str = ""  # a file in the model or beside it, with a line for each score
    background_labels: list[str] = field(default_factory=list)
    credit: str = ""
    patch: Patch | None = None


def load_description(name: str | None, overrides: Sequence[str]) -> Description:
    values = _values(name) if name else {}
    for key, value in map(parsed_override, overrides):
        values[key] = values[key] | value if isinstance(value, dict) and isinstance(values.get(key), dict) else value
    if isinstance(values.get("patch"), dict):
        values["patch"] = _checked(Patch, values["patch"], "patch.")
    description: Description = _checked(Description, values, "")
    if not (
        1000 <= description.sample_rate <= 192_000
        and 0.05 <= description.hop_s <= 10
        and 2 <= description.pooled_hops <= 64
    ):
        raise EdgeError("sample_rate runs from 1000 to 192000, hop_s from 0.05 to 10, and pooled_hops from 2 to 64")
    return description


def _values(name: str) -> dict[str, Any]:
    if name not in PRESETS and not Path(name).is_file():
        raise EdgeError(f"no preset '{name}'; give a TOML file or one of: {', '.join(PRESETS)}")
    values = read_toml(PRESETS.get(name, Path(name)))
    if (base := values.pop("base", None)) is not None and str(base) not in PRESETS:
        raise EdgeError(f"{name}: a base is one of {', '.join(PRESETS)}")
    return _values(base) | values if base else values


def _checked(record: Any, values: dict[str, Any], prefix: str) -> Any:
    types = {one.name: str(one.type) for one in fields(record)}
    for key, value in values.items():
        if key not in types:
            raise EdgeError(f"a preset has no key '{prefix}{key}'; it has {', '.join(types)}")
        if type(value) not in TYPES[types[key]] or (type(value) in (int, float) and not 0 <= value < 2**24):
            raise EdgeError(f"the preset's '{prefix}{key}' cannot be {value!r}; it takes {types[key]}")
    try:
        return record(**values)
    except TypeError as error:
        raise EdgeError(f"the preset's patch is incomplete: {str(error).partition('() ')[2]}") from error
