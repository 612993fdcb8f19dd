"""What listening costs on this machine. It is measured in a process of its own, which holds nothing else."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge_cl.detect.listener import Listener, Setup
from edge_cl.errors import EdgeError
from edge_cl.learn.prototypes import bank_of
from edge_cl.learn.records import respelled
from edge_cl.model.bundle import load_bundle
from edge_cl.model.model import Model
from edge_cl.profiles import Profile
from edge_cl.state.store import Store
from edge_cl.synth.sounds import random_beeper

MOST_HOPS, LONGEST_S = 200, 3.0


class Cost(NamedTuple):
    real_time_factor: float  # seconds of work for a second of busy audio
    memory_mb: float  # resident, at the peak


def measure(bundle: Path, runtime: str | None, profile: Profile, state: Path | None = None) -> Cost:
    """With a `state`, what it has learned is listened for too."""
    request = json.dumps([str(bundle), runtime, asdict(profile), state and str(state)])
    command = [sys.executable, "-P", "-m", __name__, request]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
    if done.returncode:
        raise EdgeError(f"the model does not run here: {(done.stderr.strip() or 'it crashed').splitlines()[-1]}")
    return Cost(*json.loads(done.stdout))


def _listen(bundle: str, runtime: str | None, profile: dict[str, object], state: str | None) -> Cost:
    model, rng = Model(load_bundle(Path(bundle)), runtime, Profile.of(profile, "")), np.random.default_rng(0)
    bank = bank_of(model.bundle, respelled(Store(state).read().records, model.bundle.labels) if state else [])
    listener = Listener(Setup(model, bank, dict.fromkeys(bank.labels, 0.5)), lambda: None)
    size, spent, hops = model.bundle.hop_samples, 0.0, 0
    while hops < MOST_HOPS and spent < LONGEST_S:
        hop = np.resize(random_beeper(rng).play(1, model.sample_rate), size) * rng.random() / 4
        began = time.perf_counter()
        listener.push(hop + np.float32(0.01) * rng.standard_normal(size, np.float32))
        spent, hops = spent + time.perf_counter() - began, hops + 1
    return Cost(spent / (hops * model.hop_s), _peak_mb())


def _peak_mb() -> float:
    """On Linux, `getrusage` would count the process that started this one."""
    if sys.platform == "linux":
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    if sys.platform == "win32":
        import psutil

        return float(psutil.Process().memory_info().peak_wset) / 2**20
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


if __name__ == "__main__":
    print(json.dumps(_listen(*json.loads(sys.argv[1]))))
