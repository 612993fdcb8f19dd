"""A firmware profile: how to run on a kind of board, and what a model may cost there."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from edge_cl.errors import EdgeError
from edge_cl.model.runtimes import PACKAGES

FOLDER = Path(__file__).parents[1] / "firmware_profiles"
RANGES = {
    "threads": (1, 64),
    "hop_s": (0, 10),
    "capture_rate": (0, 768_000),
    "capture_channels": (0, 64),
    "capture_buffer_s": (1, 60),
}


@dataclass(frozen=True)
class Profile:
    """The defaults are how everything runs without one. A zero or an empty text leaves the choice open."""

    name: str = ""
    boards: list[str] = field(default_factory=list)
    runtime: str = ""
    threads: int = 1
    hop_s: float = 0.0
    capture_rate: int = 0
    capture_channels: int = 0
    capture_buffer_s: float = 2.0
    most_bundle_mb: float = 0.0
    most_memory_mb: float = 0.0
    most_multiply_adds_per_s: float = 0.0
    most_real_time_factor: float = 0.0

    @classmethod
    def of(cls, values: Mapping[str, Any], source: object) -> Profile:
        defaults = vars(cls())
        for key, value in values.items():
            if key not in defaults:
                raise EdgeError(f"{source}: a profile has no key '{key}'; it has {', '.join(list(defaults)[1:])}")
            low, high = RANGES.get(key, (0, math.inf))
            if isinstance(defaults[key], int | float):
                if type(value) not in (int, type(defaults[key])) or not low <= value <= high:
                    raise EdgeError(f"{source}: '{key}' cannot be {value!r}; it takes a number from {low} to {high}")
            elif type(value) is not type(defaults[key]) or not all(isinstance(item, str) for item in value):
                raise EdgeError(
                    f"{source}: '{key}' cannot be {value!r}; it takes {'a list of ' * (key == 'boards')}text"
                )
        if values.get("runtime", "") not in ("", *PACKAGES):
            raise EdgeError(f"{source}: 'runtime' is {' or '.join(PACKAGES)}, not {values['runtime']!r}")
        return cls(**values)

    def allows(self, quantity: str, measured: float) -> bool:
        return measured <= (self.most(quantity) or math.inf)

    def most(self, quantity: str) -> float:
        return float(getattr(self, f"most_{quantity}"))


def load_profile(name: str) -> Profile:
    """One of ours by name, or a TOML file."""
    from edge_cl.settings import read_toml

    ours = {path.stem: path for path in sorted(FOLDER.glob("*.toml"))}
    if not (path := ours.get(name, Path(name).expanduser())).is_file():
        raise EdgeError(f"no profile '{name}'; give a TOML file or one of: {', '.join(ours)}")
    return Profile.of({"name": path.stem} | read_toml(path), path)


def profile_of_this_machine() -> Profile:
    """A 32-bit Python decides first, whatever the board; then the board's name; then the kind of processor."""
    import platform
    import sys

    tree, machine = Path("/proc/device-tree/model"), platform.machine()
    narrow = sys.maxsize < 2**32 and machine.startswith(("arm", "aarch"))
    names = ["armv7l" * narrow, tree.read_text(errors="replace") if tree.exists() else "", machine]
    ours = [load_profile(path.stem) for path in FOLDER.glob("*.toml")]
    return next((one for name in names for one in ours if name.startswith(tuple(one.boards))), Profile())
