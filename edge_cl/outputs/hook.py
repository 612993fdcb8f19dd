"""A command that runs for each event. The event is its data, and no shell ever reads it."""

from __future__ import annotations

import json
import logging
import math
import os
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Any

from edge_cl.errors import EdgeError
from edge_cl.outputs import TICK_S, Backlog, Output, Patience, Update
from edge_cl.outputs.text import Spool

log = logging.getLogger(__name__)
LONGEST_S = 30
MOST_WAITING = 1000  # events of a live source
LONGEST_LINE = 1024
SECRETS = ("EDGE_CL_MQTT_PASSWORD", "EDGE_CL_WEB_TOKEN")


def words_of(command: str, windows: bool = sys.platform == "win32") -> list[str]:
    """Quotes group words everywhere. On Windows a backslash belongs to a path, and escapes nothing."""
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", "" if windows else "\\"
    try:
        return list(lexer)
    except ValueError as error:
        raise EdgeError(f"cannot split the hook into words: {error}") from error


class Hook(Output):
    """One at a time, in the events' order."""

    def __init__(self, command: str, with_health: bool, live: bool, err: Spool, patient: Patience) -> None:
        self._words = words_of(command)
        if not self._words or not (program := shutil.which(os.path.expanduser(self._words[0]))):
            raise EdgeError(f"the hook '{''.join(self._words[:1])}' is no program; check its path, and `chmod +x` it")
        self._words[0], self._with_health, self._live, self._patient = program, with_health, live, patient
        self._health: object = None
        self._running: subprocess.Popen[bytes] | None = None
        self._starting, self._closed = threading.Lock(), False
        self._backlog = Backlog(self._run, MOST_WAITING if live else math.inf)
        printed, self._printing = os.pipe()  # given our standard error itself, it would wait for that one's reader
        self._relay = threading.Thread(target=_relay, args=(printed, err), daemon=True)
        self._relay.start()

    def show(self, update: Update) -> None:
        if self._with_health and self._health != (health := (update.trouble, update.warnings)):
            self._health = health
            self._backlog.put(update.health())
        for record in update.records():
            self._backlog.put(record)
        if self._backlog.overflowed:
            self._report(None)

    def close(self) -> None:
        deadline = time.monotonic() + (LONGEST_S if self._live else math.inf)
        try:
            if not self._backlog.finish(lambda: self._patient() and time.monotonic() < deadline):
                log.warning("The hook was stopped before it had finished.")
        finally:
            with self._starting:
                self._closed = True
                os.close(self._printing)
            if self._running:
                _kill_with_children(self._running)
        self._relay.join(5 * TICK_S)  # what a hook left running may hold the pipe open

    def _run(self, record: dict[str, Any]) -> None:
        env = {name: value for name, value in os.environ.items() if name not in SECRETS}
        env |= {f"EDGE_CL_EVENT_{key.upper()}": _variable(value) for key, value in record.items()}
        try:
            with self._starting:
                if self._closed:
                    return
                pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": self._printing, "stderr": self._printing}
                self._running = process = subprocess.Popen(self._words, env=env, start_new_session=True, **pipes)
            process.communicate(json.dumps(record).encode() + b"\n", LONGEST_S)
            self._report(f"exited with {process.returncode}" if process.returncode else None)
        except subprocess.TimeoutExpired:
            _kill_with_children(process)
            self._report(f"was stopped after {LONGEST_S} s")
        except (OSError, ValueError) as error:
            self._report(f"could not start: {error}")

    def _report(self, how: str | None) -> None:
        if self._backlog.overflowed and self._backlog.behind:
            how = f"is {MOST_WAITING} events behind, and misses the newer ones"
        fault = how and f"The hook {how}."
        if fault and fault != self.fault and not self._closed:
            log.warning(fault)
        self.fault = fault


def _variable(value: object) -> str:
    return "" if value is None else "\n".join(value) if isinstance(value, list) else str(value)


def _relay(printed: int, err: Spool) -> None:
    with open(printed, errors="replace") as lines:
        while line := lines.readline(LONGEST_LINE):
            err.write(line)


def _kill_with_children(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        with suppress(OSError, subprocess.TimeoutExpired):
            if sys.platform == "win32":
                subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
            else:
                os.killpg(process.pid, signal.SIGKILL)
            process.wait(TICK_S)
