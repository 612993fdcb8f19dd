"""A command that runs for each event. The event is its data, and no shell ever reads it."""

from __future__ import annotations

import json
import logging
import os
import queue
import shlex
import shutil
import subprocess
import threading
from typing import Any

from edge_cl.errors import EdgeError
from edge_cl.outputs import Update

log = logging.getLogger(__name__)
LONGEST_S = 30
MOST_WAITING = 1000
SECRETS = ("EDGE_CL_MQTT_PASSWORD", "EDGE_CL_WEB_TOKEN")


class Hook:
    """One at a time, in the events' order."""

    def __init__(self, command: str) -> None:
        try:
            self._words = shlex.split(command)
        except ValueError as error:
            raise EdgeError(f"cannot split the hook into words: {error}") from error
        if not self._words or not (program := shutil.which(os.path.expanduser(self._words[0]))):
            raise EdgeError(f"the hook '{''.join(self._words[:1])}' is no program; check its path, and `chmod +x` it")
        self._words[0], self._fault, self._live = program, "", False
        self._waiting: queue.Queue[dict[str, Any] | None] = queue.Queue()
        self._room = threading.Semaphore(MOST_WAITING)
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def show(self, update: Update) -> None:
        """A file can wait for the hook. Live audio cannot."""
        self._live = update.live
        for record in update.records():
            if self._room.acquire(blocking=not update.live):
                self._waiting.put(record)
            else:
                self._report(f"is {MOST_WAITING} events behind, and misses the newer ones")

    def close(self) -> None:
        self._waiting.put(None)
        self._thread.join(LONGEST_S if self._live else None)

    def _work(self) -> None:
        inherited = {name: value for name, value in os.environ.items() if name not in SECRETS}
        while record := self._waiting.get():
            own = {f"EDGE_CL_EVENT_{key.upper()}": "" if value is None else str(value) for key, value in record.items()}
            line = json.dumps(record).encode() + b"\n"
            try:
                done = subprocess.run(self._words, input=line, stdout=2, env=inherited | own, timeout=LONGEST_S)
                self._report(f"exited with {done.returncode}" if done.returncode else "")
            except subprocess.TimeoutExpired:
                self._report(f"was stopped after {LONGEST_S} s")
            except (OSError, ValueError) as error:
                self._report(f"could not start: {error}")
            self._room.release()

    def _report(self, fault: str) -> None:
        if fault and fault != self._fault:
            log.warning("The hook %s.", fault)
        self._fault = fault
