"""A model as one file: an uncompressed zip, described in docs/formats.md."""

from __future__ import annotations

import io
import json
import zipfile
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import IO

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.disk import write_whole
from edge_cl.errors import EdgeError
from edge_cl.model.calibration import Calibration
from edge_cl.model.frontend import MelSettings

FORMAT_VERSION = 1
EMBEDDED = Path(__file__).with_name("embedded.bundle")
LARGEST_BYTES = 1 << 30
GRAPH_FILES = {"litert": "graph.tflite", "onnx": "graph.onnx"}
GENERATOR_FILE = "generator.arrays"


@dataclass(frozen=True)
class Bundle:
    mel: MelSettings
    hop_samples: int
    window_hops: int
    labels: list[str]
    prototypes: Floats  # [sets, labels, embedding], unit vectors
    backgrounds: Floats  # [kinds, embedding]: what nothing sounds like
    calibration: Calibration
    graphs: dict[str, bytes]  # by runtime
    credits: list[str]
    generator: bytes = b""  # packed; a bundle need not have one
    id: str = ""

    def identified(self) -> Bundle:
        """With an id that follows from the content. State is tied to it."""
        import hashlib

        return replace(self, id=hashlib.sha256(replace(self, id="").packed()).hexdigest()[:16])

    def save(self, path: Path) -> None:
        write_whole(path, self.packed())

    def packed(self) -> bytes:
        manifest = {
            "format": FORMAT_VERSION,
            "id": self.id,
            "mel": asdict(self.mel),
            "hop_samples": self.hop_samples,
            "window_hops": self.window_hops,
            "embedding": self.prototypes.shape[2],
            "labels": self.labels,
            "calibration": asdict(self.calibration),
            "credits": self.credits,
        }
        members = {
            "manifest.json": json.dumps(manifest, indent=1).encode(),
            "prototypes.f32": self.prototypes.astype("<f4").tobytes(),
            "backgrounds.f32": self.backgrounds.astype("<f4").tobytes(),
        } | {GRAPH_FILES[runtime]: graph for runtime, graph in self.graphs.items()}
        if self.generator:
            members[GENERATOR_FILE] = self.generator
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for name, content in members.items():
                archive.writestr(zipfile.ZipInfo(name), content)
        return packed.getvalue()


def load_bundle(path: Path) -> Bundle:
    """Every member is checked against its CRC-32 as it is read."""
    try:
        with open(path, "rb") as file:
            return unpack_bundle(file, path)
    except OSError as error:
        raise EdgeError(f"cannot read the model {path}: {error.strerror}") from error


def open_archive(file: IO[bytes], path: Path) -> zipfile.ZipFile:
    """An uncompressed zip, which cannot unpack to more than it weighs."""
    archive = zipfile.ZipFile(file)
    if sum(member.file_size for member in archive.infolist()) > LARGEST_BYTES:
        raise EdgeError(f"{path} is over the limit of {LARGEST_BYTES >> 20} MB")
    if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
        raise zipfile.BadZipFile("a member is compressed")
    return archive


def unpack_bundle(file: IO[bytes], path: Path) -> Bundle:
    """`path` names the file in messages."""
    try:
        archive = open_archive(file, path)
        manifest = json.loads(archive.read("manifest.json"))
        if manifest["format"] > FORMAT_VERSION:
            raise EdgeError(f"the model {path} needs a newer edge-cl; upgrade this one")
        if not set(manifest["id"]) <= set("0123456789abcdef"):  # it becomes part of a file's name
            raise ValueError("the id is not hexadecimal")
        labels, size = manifest["labels"], manifest["embedding"]
        return Bundle(
            MelSettings(**manifest["mel"]),
            manifest["hop_samples"],
            manifest["window_hops"],
            labels,
            np.frombuffer(archive.read("prototypes.f32"), "<f4").reshape(-1, len(labels), size),
            np.frombuffer(archive.read("backgrounds.f32"), "<f4").reshape(-1, size),
            Calibration(**manifest["calibration"]),
            {runtime: archive.read(name) for runtime, name in GRAPH_FILES.items()},
            manifest["credits"],
            archive.read(GENERATOR_FILE) if GENERATOR_FILE in archive.namelist() else b"",
            manifest["id"],
        )
    except (zipfile.BadZipFile, KeyError, ValueError, TypeError, EOFError, RuntimeError, OSError) as error:
        raise EdgeError(f"{path} is damaged or is no model bundle; copy or export it again") from error
