"""Ctrl-C and SIGTERM as the end of the audio."""

from __future__ import annotations

import signal
from collections.abc import Iterator

from edge_cl.arrays import Floats


def until_signal(blocks: Iterator[Floats]) -> Iterator[Floats]:
    """A signal interrupts only the wait for a block, never a decision or a line half written. A second one aborts."""
    waiting = stopped = False

    def stop(*_: object) -> None:
        nonlocal stopped
        interrupt, stopped = waiting or stopped, True
        if interrupt:
            raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    while True:
        try:
            waiting = True
            block = None if stopped else next(blocks, None)
            waiting = False
        except KeyboardInterrupt:
            return
        if block is None:
            return
        yield block
