"""FFmpeg, for what libsndfile cannot decode: phones' recordings and cameras."""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Iterator
from io import BufferedReader
from pathlib import Path

from edge_cl.arrays import Floats
from edge_cl.audio.pipe import PcmFormat, stream_pipe
from edge_cl.errors import EdgeError


def command(reading: list[str], *writing: str) -> list[str]:
    """One that writes the first audio stream to standard output, as WAV."""
    if not (program := shutil.which("ffmpeg")):
        raise EdgeError("this needs FFmpeg; install it (Debian: `sudo apt install ffmpeg`)")
    wav = ["-vn", *writing, "-c:a", "pcm_f32le", "-flush_packets", "1", "-f", "wav", "pipe:1"]
    return [program, "-nostdin", "-loglevel", "error", *reading, *wav]


def stream_container(path: Path, sample_rate: int) -> Iterator[Floats]:
    """Whatever a file claims to be, it is read as MP4 or AAC, and so can lead to no other file or address."""
    reading = ["-format_whitelist", "mov,aac", "-protocol_whitelist", "file", "-i", f"file:{path}"]
    with subprocess.Popen(command(reading), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert isinstance(process.stdout, BufferedReader)
        try:
            if process.stdout.peek(1):
                yield from stream_pipe(process.stdout, PcmFormat(sample_rate, 1), sample_rate, hop_s=0)
            if process.wait():
                raise EdgeError(f"cannot decode {path}: FFmpeg finds no whole M4A or AAC audio in it")
        finally:
            process.kill()
