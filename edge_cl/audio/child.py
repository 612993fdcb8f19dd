"""A capture process's side of its pipes: a request comes in, a WAV stream goes out, and notes go to standard error."""

from __future__ import annotations

import json
import os
import struct
import sys
from collections.abc import Callable

from edge_cl.errors import EdgeError

NOTE = "edge-cl:"  # marks our lines among the libraries'


def main(capture: Callable[..., None]) -> None:
    """The request is no argument, since it may hold a password and any user can read a command line."""
    try:
        capture(**json.load(sys.stdin))
    except EdgeError as error:
        note(error=str(error))
    except Exception as error:
        note(crash=type(error).__name__)
    finally:
        os._exit(1)  # a library's own clean-up may hang


def note(**fields: object) -> None:
    print(NOTE, json.dumps(fields), file=sys.stderr, flush=True)


def begin(sample_rate: int, channels: int) -> None:
    """What is written from now on is interleaved float32."""
    layout = struct.pack("<IHHIIHH", 16, 3, channels, sample_rate, 4 * channels * sample_rate, 4 * channels, 32)
    write(b"RIFF\xff\xff\xff\xffWAVEfmt " + layout + b"data\xff\xff\xff\xff")


def write(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
