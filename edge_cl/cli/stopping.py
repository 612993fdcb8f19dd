"""Ctrl-C, SIGTERM and a closed terminal as the end of the audio."""

from __future__ import annotations

import math
import signal
import sys
import time
from collections.abc import Iterator

from edge_cl.arrays import Floats

GRACE_S = 3.0  # for the outputs to finish


class Stop:
    """A signal interrupts only the wait for a block, never a decision or a line half written. A second one aborts."""

    def __init__(self) -> None:
        self._deadline, self._waiting = math.inf, True
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._on_signal)
        if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as `nohup` leaves it
            signal.signal(signal.SIGHUP, self._on_signal)

    def patient(self) -> bool:
        return time.monotonic() < self._deadline

    def until_signal(self, blocks: Iterator[Floats]) -> Iterator[Floats]:
        while True:
            try:
                self._waiting = True
                block = next(blocks, None) if self._deadline == math.inf else None
            except KeyboardInterrupt:
                return
            finally:
                self._waiting = False
            if block is None:
                return
            yield block

    def _on_signal(self, *_: object) -> None:
        again = self._deadline < math.inf
        self._deadline = 0 if again else time.monotonic() + GRACE_S
        if again or self._waiting:
            raise KeyboardInterrupt
