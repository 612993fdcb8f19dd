"""A model as one file: an uncompressed zip, described in docs/formats.md."""

from __future__ import annotations

import io
import json
import os
import zipfile
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.disk import write_whole
from edge_cl.errors import EdgeError
from edge_cl.model.frontend import MelSettings
from edge_cl.model.imported import Imported, Patch
from edge_cl.model.scorer import Scorer, general_scorer
from edge_cl.profiles import Profile

FORMAT_VERSION = 3
EMBEDDED = Path(__file__).with_name("embedded.bundle")
LARGEST_BYTES, LARGEST_MANIFEST_BYTES = 1 << 30, 1 << 22
MOST_SAMPLES, MOST_BANDS = 1 << 21, 1024  # in a hop or a window; in a spectrum
GRAPH_FILES = {"litert": "graph.tflite", "onnx": "graph.onnx"}
GENERATOR_FILE, PROJECTION_FILE, UNKNOWNS_FILE = "generator.arrays", "projection.f32", "unknowns.f32"
TRAINING_FILE = "training.safetensors"


class Map(NamedTuple):
    """From an earlier model's embeddings."""

    matrix: Floats
    recognised: float  # the share of held-out sounds that it carried to their own new embedding


@dataclass(frozen=True)
class Bundle:
    mel: MelSettings  # of the generator, and of the graph unless that is imported
    hop_samples: int
    window_hops: int
    labels: list[str]
    prototypes: Floats  # [sets, labels, embedding]; a class's similarity is the largest product with one of its own
    backgrounds: Floats  # [kinds, embedding]: what nothing sounds like
    scorer: Scorer
    graphs: dict[str, bytes]  # by runtime
    credits: list[str]
    generator: bytes = b""  # packed; a bundle need not have one
    id: str = ""
    generator_labels: list[str] = field(default_factory=list)  # if they are not `labels`
    imported: Imported | None = None
    profile: Profile = field(default_factory=Profile)
    companions: list[str] = field(default_factory=list)  # the labels that other sounds are heard through
    unknowns: Floats = field(default_factory=lambda: np.zeros(0, np.float32))  # prototypes of sounds with no label
    maps: dict[str, Map] = field(default_factory=dict)  # by the earlier model's id
    provenance: dict[str, Any] = field(default_factory=dict)  # its recipe, and a digest of its data
    training: bytes = b""  # what the host needs to refit or fine-tune it. A device never reads it

    @property
    def sample_rate(self) -> int:
        return (self.imported or self.mel).sample_rate

    @property
    def own_labels(self) -> bool:
        return bool(self.imported and self.imported.own_labels)

    def identified(self) -> Bundle:
        """With an id that follows from the content. State is tied to it."""
        import hashlib

        return replace(self, id=hashlib.sha256(replace(self, id="").packed()).hexdigest()[:16])

    def save(self, path: Path) -> None:
        write_whole(path, self.packed())

    def packed(self) -> bytes:
        arrays = {"prototypes.f32": self.prototypes, "backgrounds.f32": self.backgrounds}
        arrays |= {UNKNOWNS_FILE: self.unknowns} if len(self.unknowns) else {}
        arrays |= {f"map-{earlier}.f32": own.matrix for earlier, own in self.maps.items()}
        manifest = {
            "format": FORMAT_VERSION,
            "id": self.id,
            "mel": asdict(self.mel),
            "hop_samples": self.hop_samples,
            "window_hops": self.window_hops,
            "embedding": self.prototypes.shape[2],
            "labels": self.labels,
            "companions": self.companions,
            "scorer": self.scorer.as_json(),
            "maps": {earlier: own.recognised for earlier, own in self.maps.items()},
            "provenance": self.provenance,
            "credits": self.credits,
            "generator_labels": self.generator_labels,
            "profile": asdict(self.profile),
        }
        if self.imported:
            arrays[PROJECTION_FILE] = self.imported.projection
            manifest["imported"] = asdict(self.imported) | {"projection": self.imported.projection.shape}
        members = {name: array.astype("<f4").tobytes() for name, array in arrays.items()}
        members |= {GRAPH_FILES[runtime]: graph for runtime, graph in self.graphs.items()}
        members |= {
            name: own for name, own in ((GENERATOR_FILE, self.generator), (TRAINING_FILE, self.training)) if own
        }
        members = {"manifest.json": json.dumps(manifest | {"members": list(members)}).encode()} | members
        if sum(map(len, members.values())) > LARGEST_BYTES:
            raise EdgeError(
                f"the bundle is over the limit of {LARGEST_BYTES >> 20} MB; a --profile keeps one graph only"
            )
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for name, content in members.items():
                archive.writestr(zipfile.ZipInfo(name), content)
        return packed.getvalue()


def bundle_path(name: str | os.PathLike[str]) -> Path:
    """`embedded` is the package's, unless there is such a file."""
    return EMBEDDED if os.fspath(name) == "embedded" and not os.path.isfile(name) else Path(name)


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
        with archive.open("manifest.json") as member:
            manifest = json.loads(member.read(LARGEST_MANIFEST_BYTES))
        if manifest["format"] > FORMAT_VERSION:
            raise EdgeError(f"the model {path} needs a newer edge-cl; upgrade this one")
        bundle = _bundle_of(manifest, archive, path)
        if not _is_sound(bundle):
            raise ValueError("a setting is out of range")
    except (zipfile.BadZipFile, LookupError, ValueError, TypeError, EOFError, RuntimeError, OSError) as error:
        raise EdgeError(f"{path} is damaged or is no model bundle; copy or export it again") from error
    return bundle


def _bundle_of(manifest: dict[str, Any], archive: zipfile.ZipFile, path: Path) -> Bundle:
    def array(name: str, *shape: int) -> Floats:
        values = np.frombuffer(archive.read(name), "<f4").reshape(shape)
        if not values.size or not np.isfinite(values).all():
            raise ValueError(f"{name} is empty or not finite")
        return values

    manifest = _from_format_2(manifest) if manifest["format"] == 2 else manifest
    labels, size, names, imported = manifest["labels"], manifest["embedding"], manifest["members"], None
    if own := manifest.get("imported"):
        parts = {
            "patch": own["patch"] and Patch(**own["patch"]),
            "projection": array(PROJECTION_FILE, *own["projection"]),
        }
        imported = Imported(**own | parts | {"shape": tuple(own["shape"])})
    return Bundle(
        MelSettings(**manifest["mel"]),
        manifest["hop_samples"],
        manifest["window_hops"],
        labels,
        array("prototypes.f32", -1, len(labels), size),
        array("backgrounds.f32", -1, size),
        Scorer.from_json(manifest["scorer"]),
        {runtime: archive.read(name) for runtime, name in GRAPH_FILES.items() if name in names},
        manifest["credits"],
        archive.read(GENERATOR_FILE) if GENERATOR_FILE in names else b"",
        manifest["id"],
        manifest["generator_labels"],
        imported,
        Profile.of(dict(manifest["profile"]), path),
        manifest["companions"],
        array(UNKNOWNS_FILE, -1, size) if UNKNOWNS_FILE in names else np.zeros((0, size), np.float32),
        {key: Map(array(f"map-{key}.f32", -1, size), float(share)) for key, share in dict(manifest["maps"]).items()},
        manifest["provenance"],
    )


def _from_format_2(manifest: dict[str, Any]) -> dict[str, Any]:
    """It has no scorer, and its models all took talk and music for companions."""
    scorer = general_scorer(manifest["calibration"]["likeness"]).as_json()
    companions = [label for label in ("speech", "music") if label in manifest["labels"]]
    return manifest | {"scorer": scorer, "companions": companions, "maps": {}, "provenance": {}}


def _is_sound(bundle: Bundle) -> bool:
    """Whatever its manifest says, running it takes bounded memory and raises nothing."""
    mel, scorer, imported = bundle.mel, bundle.scorer, bundle.imported
    counts = [bundle.hop_samples, mel.sample_rate, mel.step_samples, bundle.sample_rate]
    sizes = [(count, MOST_SAMPLES) for count in counts] + [(bundle.window_hops, 256)]
    sizes += [
        (mel.frame_samples, 1 << 15),
        (mel.bands, MOST_BANDS),
        (bundle.hop_samples // max(mel.step_samples, 1), 4096),
    ]
    if imported:
        sizes += [(imported.window_samples, MOST_SAMPLES), (int(np.prod(imported.shape, dtype=float)), MOST_SAMPLES)]
        sizes += [(imported.patch.fft_samples, 1 << 15), (imported.patch.bands, MOST_BANDS)] if imported.patch else []
    shapes = [[part.shape for part in (*own.affine, *own.logit)] for own in (scorer, general_scorer(1))]
    return (
        all(type(size) is int and 0 < size <= most for size, most in sizes)
        and bundle.hop_samples >= 0.01 * bundle.sample_rate
        and set(bundle.id) <= set("0123456789abcdef")  # it becomes part of a file's name
        and all(isinstance(text, str) for text in (*bundle.labels, *bundle.generator_labels, *bundle.credits))
        and len(set(bundle.labels)) == len(bundle.labels)
        and set(bundle.companions) <= set(bundle.labels)
        and bool(bundle.graphs and shapes[0] == shapes[1])
        and all(np.isfinite(part).all() for part in (*scorer.affine, *scorer.logit))
        and 0 < scorer.threshold < 1
        and 0 < scorer.likeness <= 1
        and 0 < scorer.stretch < 10
    )
