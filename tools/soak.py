"""Pipe a day of audio through `listen` with every output on, and report its memory and whether its times drift.

python tools/soak.py CORPUS [--hours 24]
"""

from __future__ import annotations

import json
import os
import socket
import subprocess
import tempfile
from pathlib import Path

import click
import numpy as np
from field import RATE, Field
from speed_live import broker, running
from usage import EDGE_CL, resident_mb

LOOP_S = 576  # a whole number of hops, so every loop must raise the same events at the same moments


@click.command(help=__doc__)
@click.argument("corpus", type=Path)
@click.option("--hours", default=24.0)
def main(corpus: Path, hours: float) -> None:
    field, loops = Field(corpus), round(hours * 3600 / LOOP_S)
    (place,), sounds = field.places(1), field.sounds("esc50")[::4]
    audio = np.resize(np.concatenate([place.hear(np.pad(sound, RATE)) for _, sound in sounds]), LOOP_S * RATE)
    pcm, memory = (audio * 32767).astype("<i2").tobytes(), []
    with (
        tempfile.TemporaryDirectory() as folder,
        broker() as url,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as init,
    ):
        init.bind(notify := f"{folder}/notify")
        outputs = "--json", "--mqtt", url, "--hook", "true", "--web", "--web-port", 0
        words, env = [*EDGE_CL, "listen", "-", *outputs, "--state", folder], os.environ | {"NOTIFY_SOCKET": notify}
        with (
            open(log := Path(folder, "events"), "w") as lines,
            running(words, stdin=subprocess.PIPE, stdout=lines, stderr=None, env=env) as process,
        ):
            assert process.stdin
            for _ in range(loops):
                process.stdin.write(pcm)
                memory.append(resident_mb(process.pid))
            process.communicate()
        events = [json.loads(line) for line in log.read_text().splitlines()]
    by_loop: list[list[object]] = [[] for _ in range(loops + 1)]
    for event in events:
        loop, milliseconds = divmod(round(1000 * event["time"]), 1000 * LOOP_S)
        by_loop[loop].append((event["type"], event["label"], milliseconds))
    middle = by_loop[1 : loops - 1]
    print(f"{len(events)} events and ends; resident memory from {min(memory):.1f} to {max(memory):.1f} MB.")
    print(f"{middle.count(middle[0])} of the {len(middle)} middle loops raised the same ones at the same milliseconds.")


if __name__ == "__main__":
    main()
