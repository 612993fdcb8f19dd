"""A recipe is data: a TOML file laid over `edge`, then the command line's overrides."""

from __future__ import annotations

import difflib
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edge_cl.errors import EdgeError
from edge_cl.model.frontend import MelSettings
from trainer_host.models.backbone import STEPS_PER_FRAME

FOLDER = Path(__file__).parent / "recipes"
ROLES = ("sounds", "support", "unlabelled", "rooms", "noise", "unused")
FRACTIONS = ("_share", "_chance", "_range", "dropout")
MAY_BE_ZERO = (
    *FRACTIONS, "_weight", "weight_decay", "seed", "low_hz", "crag_warmup_epochs", "classes_per_task", "task_order",
    "latent_noise", "replay_grain", "label_spread",
)  # fmt: skip
CHOICES = {
    "model": ("edge", "snippet"),
    "scored_on": ("validation", "test", "snippets"),
    "optimiser": ("muon", "adam"),
    "replay": ("none", "rehearsal", "vae", "ae_gmm"),
}
# The shapes that a run shares with the one it goes on from.
INHERITED = (
    "model", "sample_rate", "frame_samples", "step_samples", "bands", "low_hz", "high_hz", "channels", "width",
    "dilations", "latent", "controller", "fast_frames", "hop_steps", "window_hops", "embedding", "generator_channels",
    "generator_latent", "generator_strides", "decoder_kernels", "mixture_components",
)  # fmt: skip


@dataclass(frozen=True)
class Recipe:
    seed: int
    model: str
    labels: list[str]
    classes_per_task: int
    task_order: int
    scored_on: str
    sample_rate: int
    frame_samples: int
    step_samples: int
    bands: int
    low_hz: float
    high_hz: float
    channels: list[int]
    width: int
    dilations: list[int]
    latent: int
    controller: int
    fast_frames: int
    hop_steps: int
    window_hops: int
    embedding: int
    optimiser: str
    epochs: int
    crops_per_clip: float
    batch_size: int
    batches_per_step: int
    learning_rate: float
    weight_decay: float
    dropout: float
    predict_frames: int
    prediction_weight: float
    crag_weight: float
    crag_warmup_epochs: int
    presence_weight: float
    teacher: str
    teacher_layers: list[int]
    teacher_weight: float
    beeper_weight: float
    unlabelled_share: float
    beeper_share: float
    background_share: float
    room_chance: float
    noise_chance: float
    onset_chance: float
    mix_chance: float
    companions: list[str]
    speed_range: float
    validation_share: float
    later_epoch_share: float
    later_rate_share: float
    frozen_backbone: bool
    replay: str
    replay_share: float
    anchor_weight: float
    replay_grain: float
    rehearsal_share: float
    generator_channels: int
    generator_latent: int
    generator_strides: list[int]
    encoder_kernels: list[int]
    decoder_kernels: list[int]
    mixture_components: int
    generator_epoch_ratio: float
    generator_batch_size: int
    generator_learning_rate: float
    latent_noise: float
    label_spread: float
    critic_weight: float
    roles: dict[str, str]
    credits: dict[str, str]

    @property
    def mel(self) -> MelSettings:
        return MelSettings(
            self.sample_rate, self.frame_samples, self.step_samples, self.bands, self.low_hz, self.high_hz
        )

    @property
    def hop_samples(self) -> int:
        return self.hop_steps * self.step_samples

    @property
    def example_steps(self) -> int:
        """The length of a spectrogram that is replayed: one window."""
        return self.window_hops * self.hop_steps

    def task_epochs(self, later: bool) -> int:
        return max(1, round(self.epochs * (self.later_epoch_share if later else 1)))

    def task_rate(self, later: bool) -> float:
        return self.learning_rate * (self.later_rate_share if later else 1)

    def __post_init__(self) -> None:
        edge, encoded_steps = self.model == "edge", self.example_steps
        for kernel, stride in zip(self.encoder_kernels, self.generator_strides, strict=False):
            encoded_steps = (encoded_steps - kernel) // stride + 1
        rules = {f"{key} is one of {', '.join(names)}": getattr(self, key) in names for key, names in CHOICES.items()}
        rules |= {
            "an edge model is scored on validation clips": not edge or self.scored_on == "validation",
            "only an edge model has a backbone to freeze": edge or not self.frozen_backbone,
            "an edge model's first task needs two classes": not edge or self.classes_per_task != 1,
            "no label may be listed twice": len(set(self.labels)) == len(self.labels),
            "generator_strides, encoder_kernels and decoder_kernels must be equally long": (
                len(self.generator_strides) == len(self.encoder_kernels) == len(self.decoder_kernels)
            ),
            "encoder_kernels and generator_strides must fit in a window": encoded_steps > 0,
            f"hop_steps must be a multiple of {STEPS_PER_FRAME}": self.hop_steps % STEPS_PER_FRAME == 0,
            "predict_frames must be under one hop": self.predict_frames < self.hop_steps // STEPS_PER_FRAME or not edge,
            "channels needs at least three stages": len(self.channels) >= 3,
            "window_hops must be at least 2": self.window_hops >= 2 or not edge,
            "fast_frames must be at least 2": self.fast_frames >= 2,
            "step_samples must be under frame_samples": self.step_samples < self.frame_samples,
            "low_hz < high_hz <= sample_rate / 2 must hold": self.low_hz < self.high_hz <= self.sample_rate / 2,
            "a teacher needs sample_rate = 16000": not self.teacher or self.sample_rate == 16_000,
            "the shares of scenes must add up to less than 1": (
                self.unlabelled_share + self.beeper_share + self.background_share < 1
            ),
            f"a role is one of {', '.join(ROLES)}": all(role in ROLES for role in self.roles.values()),
        }
        if broken := [rule for rule, holds in rules.items() if not holds]:
            raise EdgeError(f"in the recipe, {broken[0]}")


def load_recipe(name: str, overrides: Sequence[str] = ()) -> Recipe:
    built_in = {path.stem: path for path in FOLDER.glob("*.toml")}
    if name not in built_in and not Path(name).is_file():
        raise EdgeError(f"no recipe '{name}'; give a TOML file or one of: {', '.join(built_in)}")
    values = _read(built_in["edge"])
    changes = list(_read(built_in.get(name, Path(name))).items())
    if name in built_in:
        values |= changes
        changes = []
    for override in overrides:
        key, equals, text = (part.strip() for part in override.partition("="))
        if not equals:
            raise EdgeError(f"--set takes KEY=VALUE, not '{override}'")
        table, dot, entry = key.partition(".")
        changes.append((table, {entry: _parse(text)} if dot else _parse(text)))
    base_rate = values["sample_rate"]
    for key, value in changes:
        _assign(values, key, value)
    # At another sample rate, frames keep their duration and the bands their share of the spectrum.
    for key in {"frame_samples", "step_samples", "high_hz"} - dict(changes).keys():
        values[key] = type(values[key])(max(1, round(values[key] * values["sample_rate"] / base_rate)))
    return Recipe(**values)


def _read(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise EdgeError(f"{path} is not valid UTF-8 TOML: {error}") from error
    if not values:
        raise EdgeError(f"the recipe {path} sets nothing")
    return values


def _parse(text: str) -> Any:
    """A TOML value; a bare word is a string."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def _assign(values: dict[str, Any], key: str, value: Any) -> None:
    if key not in values:
        hint = "".join(f"; did you mean '{near}'?" for near in difflib.get_close_matches(key, values, 1))
        raise EdgeError(f"a recipe has no key '{key}'{hint}")
    old = values[key]
    if type(old) is float and type(value) is int:
        value = float(value)
    if type(value) is not type(old) or not _in_range(key, value):
        example = "a table of strings" if isinstance(old, dict) else repr(old)
        raise EdgeError(f"the recipe's '{key}' cannot be {value!r}; it takes a value like {example}")
    values[key] = old | value if isinstance(old, dict) else value


def _in_range(key: str, value: Any) -> bool:
    if isinstance(value, dict):
        return all(isinstance(item, str) for item in value.values())
    if key in ("companions", "labels"):
        return all(isinstance(item, str) for item in value)
    if isinstance(value, list):
        return bool(value) and all(type(item) is int and item > 0 for item in value)
    if type(value) in (int, float):
        above_least = value >= 0 if key.endswith(MAY_BE_ZERO) else value > 0
        return bool(above_least and value <= (1 if key.endswith(FRACTIONS) else 2**32))
    return True
