"""One JSON object per line, for programs."""

from __future__ import annotations

import json
from collections.abc import Mapping


def print_json(record: Mapping[str, object]) -> None:
    print(json.dumps(record), flush=True)
