"""Where live audio comes from: programs that write a WAV stream, and what their failures mean."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Sequence
from dataclasses import asdict
from typing import Protocol

from edge_cl.audio import ffmpeg
from edge_cl.audio.capture import NOTE, Request
from edge_cl.errors import EdgeError

CAMERA_FAULTS = {
    "401": "refused the user name or the password",
    "404": "has no stream at that path",
    "Connection refused": "refused the connection",
    "No route": "cannot be reached",
    "Failed to resolve": "has no known address",
    "does not contain any stream": "sends no audio",
    "unknown keyword": "needs FFmpeg 5 or later",
}


class Origin(Protocol):
    name: str  # safe to show
    command: list[str]
    script: bytes  # for the command's standard input
    stall_s: float  # a longer wait for audio is a fault

    def hear(self, line: str) -> None:
        """A line of the command's standard error."""

    def fault(self, lines: Sequence[str]) -> str:
        """Why the command ended, from its last such lines."""


class MicrophoneOrigin:
    script, stall_s = b"", 2.0

    def __init__(self, request: Request) -> None:
        self.name = request.device or "the microphone"
        # -P: a folder named edge_cl in the working directory is not this package.
        self.command = [sys.executable, "-P", "-m", "edge_cl.audio.capture", json.dumps(asdict(request))]

    def hear(self, line: str) -> None:
        self.name = _note(line).get("name", self.name)

    def fault(self, lines: Sequence[str]) -> str:
        errors = (note["error"] for note in map(_note, lines) if "error" in note)
        return next(errors, f"{self.name} stopped; check its connection")


def _note(line: str) -> dict[str, str]:
    return dict(json.loads(line.removeprefix(NOTE))) if line.startswith(NOTE) and line.endswith("}\n") else {}


class CameraOrigin:
    """The URL reaches FFmpeg as a playlist on standard input, since any user can read a command line.

    A password may stand anywhere in it, so only the host is ever shown, and none of FFmpeg's own words.
    """

    stall_s = 4.0

    def __init__(self, url: str, sample_rate: int) -> None:
        scheme, _, rest = url.partition("://")
        if scheme.lower() not in ("rtsp", "rtsps") or not url.isprintable():
            raise EdgeError(
                "only rtsp:// and rtsps:// URLs are read; pipe others: ffmpeg -i URL -f wav - | edge-cl listen -"
            )
        host = re.match(r"(?:[^/]*@)?([\w.\-]+|\[[\w:]+\])(?::\d+)?(?:[/?]|$)", rest)
        if not host or "@" in rest[host.end() :].partition("?")[0]:
            raise EdgeError("the camera's URL is malformed; in a password, write / as %2F, ? as %3F and # as %23")
        self.name = f"the camera {host[1]}"
        quoted = f"{scheme.lower()}://{rest}".replace("'", "'\\''")
        options = "rtsp_transport tcp", "allowed_media_types audio", "analyzeduration 1"
        self.script = "\n".join([f"file '{quoted}'", *(f"option {option}" for option in options), ""]).encode()
        playlist = ["-f", "concat", "-safe", "0", "-protocol_whitelist", "pipe,rtsp,rtsps,rtp,tcp,tls"]
        self.command = ffmpeg.command([*playlist, "-analyzeduration", "1", "-i", "pipe:0"], "-ar", str(sample_rate))

    def hear(self, line: str) -> None:
        pass

    def fault(self, lines: Sequence[str]) -> str:
        said = re.sub(r"\S+://\S+|0x\w+", "", "".join(lines))
        return f"{self.name} " + next(
            (words for sign, words in CAMERA_FAULTS.items() if sign in said), "stopped sending"
        )
