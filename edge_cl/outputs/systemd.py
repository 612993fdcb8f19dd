"""Tells systemd that listening goes on, so that its watchdog can restart a listener that hangs."""

from __future__ import annotations

import socket
import time
from contextlib import suppress

from edge_cl.outputs import Output, Update, sentence

EVERY_S = 5.0
LONGEST_STATUS = 1000  # characters; systemd drops a message of over 4,096 bytes, and the watchdog's food with it


class Watchdog(Output):
    def __init__(self, address: str) -> None:
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        self._status, self._due = "", 0.0

    def show(self, update: Update) -> None:
        status = f"Not hearing: {update.trouble}" if update.trouble else "Listening"
        if update.warnings:
            status = " ".join([sentence(status), "Warning:", *map(sentence, update.warnings)])
        if status != self._status or time.monotonic() >= self._due:
            self._status, self._due = status, time.monotonic() + EVERY_S
            self._send(f"READY=1\nWATCHDOG=1\nSTATUS={' '.join(status.splitlines())[:LONGEST_STATUS]}")

    def close(self) -> None:
        self._send("STOPPING=1")
        self._socket.close()

    def _send(self, message: str) -> None:
        with suppress(OSError):
            self._socket.sendto(message.encode(errors="replace"), self._address)
