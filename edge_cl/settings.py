"""The TOML files that users write: profiles, configurations and recipes."""

from __future__ import annotations

import tomllib
from pathlib import Path
from typing import Any

from edge_cl.errors import EdgeError

LARGEST_BYTES = 1 << 20


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > LARGEST_BYTES:
            raise EdgeError(f"{path} is over the limit of 1 MB for a file of settings")
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise EdgeError(f"cannot read {path}: {error.strerror}") from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise EdgeError(f"{path} is not valid UTF-8 TOML: {error}") from error
    if not values:
        raise EdgeError(f"{path} sets nothing")
    return values
