"""What a command costs, with all the processes that it starts. Linux only."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

EDGE_CL = (sys.executable, "-m", "edge_cl")
POLL_S = 0.02


class Usage(NamedTuple):
    cpu_s: float
    peak_mb: float


def usage_of(words: Sequence[object]) -> Usage:
    """The peak is polled, since the kernel's own count would include this process."""
    with subprocess.Popen(list(map(str, words)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        peak = 0.0
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            time.sleep(POLL_S)
            peak = max(peak, _megabytes(process.pid, "VmHWM"))
    if ended[1]:
        sys.exit(f"failed: {' '.join(map(str, words))[:300]}")
    return Usage(ended[2].ru_utime + ended[2].ru_stime, peak)


def usage_so_far(pid: int) -> Usage:
    """Of a running process and its children. A process's CPU clock has the id that clock_getcpuclockid(3) gives."""
    children = [int(word) for file in Path(f"/proc/{pid}/task").glob("*/children") for word in file.read_text().split()]
    own = Usage(time.clock_gettime(~pid << 3 | 2), _megabytes(pid, "VmHWM"))
    return Usage(*map(sum, zip(own, *map(usage_so_far, children), strict=True)))


def resident_mb(pid: int) -> float:
    return _megabytes(pid, "VmRSS")


def _megabytes(pid: int, key: str) -> float:
    """Zero once the process has ended."""
    _, _, after = Path(f"/proc/{pid}/status").read_text().partition(f"{key}:")
    return int(after.split()[0]) / 1024 if after else 0.0
