"""The settings of a run, and the rules between them. docs/training.md explains each."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from edge_cl.errors import EdgeError
from edge_cl.model.frontend import MelSettings
from trainer_host.data.manifest import Clip
from trainer_host.models.backbone import STEPS_PER_FRAME

LARGEST_DENSE = 64
ROLES = ("sounds", "support", "unlabelled", "rooms", "noise", "unused")
CHOICES = {
    "model": ("edge", "lejepa", "snippet"),
    "mel_scale": ("htk", "slaney"),
    "readout": ("fast", "dense", "static", "none"),
    "answers_by": ("prototypes", "average", "heads"),
    "generator_optimiser": ("muon", "adam"),
    "scored_on": ("validation", "test", "snippets"),
    "optimiser": ("muon", "adam"),
    "replay": ("none", "rehearsal", "vae", "ae_gmm"),
}
# The shapes that a run shares with the one it goes on from.
INHERITED = (
    "model", "sample_rate", "frame_samples", "step_samples", "bands", "low_hz", "high_hz", "channels", "width",
    "dilations", "latent", "controller", "fast_frames", "hop_steps", "window_hops", "embedding", "generator_channels",
    "generator_latent", "generator_strides", "decoder_kernels", "mixture_components", "mel_scale", "floor_db",
    "centred_frames", "time_pools", "readout", "mask_db",
)  # fmt: skip


def names_a_bundle(source: str) -> bool:
    return source.endswith(".bundle") or source == "embedded"


@dataclass(frozen=True)
class Recipe:
    seed: int
    model: str
    labels: list[str]
    promoted: list[str]
    classes_per_task: int
    domains: list[str]
    domains_per_task: int
    task_order: int
    scored_on: str
    sample_rate: int
    frame_samples: int
    step_samples: int
    bands: int
    low_hz: float
    high_hz: float
    mel_scale: str
    floor_db: float
    centred_frames: bool
    channels: list[int]
    width: int
    dilations: list[int]
    latent: int
    controller: int
    fast_frames: int
    hop_steps: int
    window_hops: int
    embedding: int
    start_from: str
    optimiser: str
    epochs: int
    crops_per_clip: float
    least_epoch_crops: int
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
    hard_negative_weight: float
    unlabelled_share: float
    beeper_share: float
    background_share: float
    companion_share: float
    room_chance: float
    noise_chance: float
    snr_db: list[int]
    onset_chance: float
    brief_chance: float
    mix_chance: float
    companion_chance: float
    companions: list[str]
    speed_range: float
    companion_speed_range: float
    exact_speed: list[str]
    codec_chance: float
    clipping_chance: float
    validation_share: float
    calibration_plays: int
    later_epoch_share: float
    later_rate_share: float
    frozen_backbone: bool
    replay: str
    replay_share: float
    anchor_weight: float
    replay_grain: float
    rehearsal_share: float
    time_pools: int
    readout: str
    domain_norms: bool
    frozen_norms: bool
    frozen_encoder: bool
    mask_db: float
    answers_by: str
    ncm_temperature: float
    sdc: bool
    sdc_reach: float
    lwf_weight: float
    lwf_temperature: float
    lwf_feature_weight: float
    prototype_weight: float
    patience: int
    gain_db: float
    mask_chance: float
    generator_optimiser: str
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
    candidates: dict[str, str]
    credits: dict[str, str]

    @property
    def teachers(self) -> list[str]:
        return [source.strip() for source in self.teacher.split(",") if source.strip()]

    @property
    def teacher_names(self) -> list[str]:
        """As `credits` and a bundle know them: a file's or a folder's name, with no path."""
        return [source if source in self.credits else Path(source).name for source in self.teachers]

    @property
    def parent_bundles(self) -> list[str]:
        """Those that it starts from or is taught by. Their terms carry over."""
        return [one for one in self.teachers if names_a_bundle(one)] + [self.start_from] * bool(self.start_from)

    def candidates_of(self, clip: Clip) -> list[str]:
        """The labels that an unlabelled clip may have, by the first patterns that its SET/NAME matches; or none."""
        name = f"{clip.set}/{clip.support_label or clip.path.name}"
        matching = (
            labels for pattern, labels in self.candidates.items() if any(fnmatch(name, one) for one in pattern.split())
        )
        return [] if clip.label else next(matching, "").split()

    @property
    def mel(self) -> MelSettings:
        framing = self.sample_rate, self.frame_samples, self.step_samples
        return MelSettings(*framing, self.bands, self.low_hz, self.high_hz, self.floor_db, self.mel_scale)

    @property
    def hop_samples(self) -> int:
        return self.hop_steps * self.step_samples

    @property
    def example_steps(self) -> int:
        """The length of a spectrogram that is replayed: one window."""
        return self.window_hops * self.hop_steps

    @property
    def window_samples(self) -> int:
        return self.window_hops * self.hop_samples

    def epoch_steps(self, clips: int) -> int:
        crops = max(self.crops_per_clip * clips, self.least_epoch_crops)
        return math.ceil(crops / (self.batch_size * self.batches_per_step))

    def task_epochs(self, later: bool) -> int:
        return max(1, round(self.epochs * (self.later_epoch_share if later else 1)))

    def task_rate(self, later: bool) -> float:
        return self.learning_rate * (self.later_rate_share if later else 1)

    def __post_init__(self) -> None:
        edge, lejepa, encoded_steps = self.model == "edge", self.model == "lejepa", self.example_steps
        for kernel, stride in zip(self.encoder_kernels, self.generator_strides, strict=False):
            encoded_steps = (encoded_steps - kernel) // stride + 1
        rules = {f"{key} is one of {', '.join(names)}": getattr(self, key) in names for key, names in CHOICES.items()}
        rules |= {
            "an edge model is scored on validation clips": not edge or self.scored_on == "validation",
            "a snippet model has no backbone to freeze": self.model != "snippet" or not self.frozen_backbone,
            "only a snippet model is scored on snippets": self.model == "snippet" or self.scored_on != "snippets",
            "tasks are classes or domains, not both": not (self.classes_per_task and self.domains_per_task),
            "a snippet model's tasks are classes": self.model != "snippet" or not self.domains_per_task,
            "an edge model's readout is fast or static": not edge or self.readout in ("fast", "static"),
            "no domain may be listed twice": len(set(self.domains)) == len(self.domains),
            "snr_db takes a least and a most": len(self.snr_db) == 2 and self.snr_db[0] <= self.snr_db[1],
            "floor_db must lie between -200 and 0": -200 <= self.floor_db < 0,
            "time_pools is at most 6": self.time_pools <= 6,
            "predict_frames must be under one window": not lejepa
            or self.predict_frames < self.example_steps >> self.time_pools,
            f"a dense readout takes a latent of at most {LARGEST_DENSE}": self.readout != "dense"
            or self.latent <= LARGEST_DENSE,
            "with frozen_backbone and no readout, only domain_norms can learn": (
                not (lejepa and self.frozen_backbone and self.readout == "none")
                or (self.domain_norms and not self.frozen_norms)
            ),
            "an edge model's first task needs two classes": not edge or self.classes_per_task != 1,
            "no label may be listed twice": len(set(self.labels)) == len(self.labels),
            "generator_strides, encoder_kernels and decoder_kernels must be equally long": (
                len(self.generator_strides) == len(self.encoder_kernels) == len(self.decoder_kernels)
            ),
            "encoder_kernels and generator_strides must fit in a window": encoded_steps > 0,
            f"hop_steps must be a multiple of {STEPS_PER_FRAME}": self.hop_steps % STEPS_PER_FRAME == 0 or not edge,
            "predict_frames must be under one hop": self.predict_frames < self.hop_steps // STEPS_PER_FRAME or not edge,
            "channels needs at least three stages": len(self.channels) >= 3,
            "window_hops must be at least 2": self.window_hops >= 2 or self.model == "snippet",
            "fast_frames must be at least 2": self.fast_frames >= 2,
            "step_samples must be under frame_samples": self.step_samples < self.frame_samples,
            "low_hz < high_hz <= sample_rate / 2 must hold": self.low_hz < self.high_hz <= self.sample_rate / 2,
            "a teacher needs sample_rate = 16000": not self.teacher or self.sample_rate == 16_000,
            "the shares of scenes must add up to less than 1": (
                self.unlabelled_share + self.beeper_share + self.background_share + self.companion_share < 1
            ),
            f"a role is one of {', '.join(ROLES)}": all(role in ROLES for role in self.roles.values()),
        }
        if broken := [rule for rule, holds in rules.items() if not holds]:
            raise EdgeError(f"in the recipe, {broken[0]}")
