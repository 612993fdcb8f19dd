"""A listener lends its live audio to its owner's other commands, since it may hold the only microphone.

The socket is in Linux's abstract namespace, so it is no file and needs no writable disk. It has no permissions either,
so each side asks the kernel who the other is.
"""

from __future__ import annotations

import json
import os
import socket
import struct
import sys
import threading
import zlib
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.errors import EdgeError

SILENT_FOR_S = 6.0


def _address(state: Path) -> str:
    return f"\0edge-cl/{os.getuid()}/{zlib.crc32(os.fsencode(state.resolve())):08x}"


def _is_owner(peer: socket.socket) -> bool:
    _, user, _ = struct.unpack("iII", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII")))
    return bool(user == os.getuid())


class Lender:
    """Of several listeners on one state, the first lends."""

    def __init__(self, state: Path, sample_rate: int) -> None:
        self._rate, self._borrowers, self._names = sample_rate, list[socket.socket](), list[str]()
        if sys.platform == "linux":
            with suppress(OSError):
                server = socket.socket(socket.AF_UNIX)
                server.bind(_address(state))
                server.listen()
                threading.Thread(target=self._serve, args=(server,), daemon=True).start()

    def lend(self, audio: Floats, names: list[str]) -> None:
        """`names` are the microphone's. It never waits: a borrower that falls seconds behind is dropped."""
        self._names = names
        for borrower in self._borrowers.copy():
            try:
                borrower.sendall(audio.tobytes())
            except OSError:
                self._borrowers.remove(borrower)
                borrower.close()

    def loan(self) -> Loan:
        """For this process itself."""
        ours, theirs = socket.socketpair()
        self._admit(ours)
        return Loan(theirs)

    def _serve(self, server: socket.socket) -> None:
        while True:
            with suppress(OSError):
                peer = server.accept()[0]
                self._admit(peer) if _is_owner(peer) else peer.close()

    def _admit(self, peer: socket.socket) -> None:
        peer.setblocking(False)
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
        peer.sendall(json.dumps([self._rate, self._names]).encode() + b"\n")
        self._borrowers.append(peer)


class Loan:
    def __init__(self, connection: socket.socket) -> None:
        with connection:
            connection.settimeout(SILENT_FOR_S)
            self._stream = connection.makefile("rb")
        self.sample_rate, self.names = json.loads(self._stream.readline())

    def blocks(self, block_s: float) -> Generator[Floats]:
        size = 4 * round(block_s * self.sample_rate)
        with self._stream, suppress(OSError):
            while len(data := self._stream.read(size)) == size:
                yield np.frombuffer(data, np.float32)
        raise EdgeError("the running listener hears nothing; check its microphone")

    def close(self) -> None:
        self._stream.close()


def borrow(state: Path, device: str | None) -> Loan | None:
    """From the listener on this state, unless `device` asks for another microphone than its own."""
    if sys.platform != "linux":
        return None
    with suppress(OSError, ValueError), socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(SILENT_FOR_S)
        connection.connect(_address(state))
        if _is_owner(connection):
            loan = Loan(connection)
            if device is None or any(device.lower() in name.lower() for name in loan.names):
                return loan
            loan.close()
    return None
