"""A pretrained model's opinion of any stretch of the training data: compact features, and likely labels."""

from __future__ import annotations

import numpy as np
import torch

from edge_cl.arrays import Floats, unit
from trainer_host.data.cache import Recording
from trainer_host.data.corpus import Corpus
from trainer_host.progress import Track
from trainer_host.teacher_features import SEGMENT_SAMPLES, TeacherFeatures
from trainer_host.whitening import class_means, principal_axes, whitening

KEPT_AXES = 512
SIZE = 256
SHRINKAGE = 0.2
SHARPNESS = 14.0
UNFAMILIAR_COSINE = 0.45  # a sound this far from every class is as likely to be none of them


class Teacher:
    def __init__(self, corpus: Corpus, features: TeacherFeatures, track: Track) -> None:
        recordings = corpus.sounds + corpus.unlabelled
        means = np.stack([features(r).mean(0, dtype=np.float32) for r in track(recordings, "Asking the teacher")])
        classes = np.array([corpus.labels.index(recording.clip.label) for recording in corpus.sounds])
        centre, spread = means.mean(0), means.std(0) + 1e-6
        standard = (means - centre) / spread
        projection = _leading_axes(standard)
        projection = projection @ whitening(standard[: len(classes)] @ projection, classes, SHRINKAGE)
        projection = projection @ principal_axes(standard @ projection, SIZE)
        self.size = projection.shape[1]
        self._segments = {r: (features(r) - centre) / spread @ projection for r in recordings}
        self._prototypes = unit(class_means(unit(standard[: len(classes)] @ projection), classes))

    def opinion(self, recording: Recording, start: int, end: int) -> tuple[Floats, Floats]:
        """Unit features of the samples from `start` to `end`, and each label's probability."""
        segments = self._segments[recording]
        first = min(max(0, round(start / SEGMENT_SAMPLES)), len(segments) - 1)
        features = unit(segments[first : max(first + 1, round(end / SEGMENT_SAMPLES))].mean(0))
        odds = np.exp(SHARPNESS * (self._prototypes @ features - UNFAMILIAR_COSINE))
        return features, odds / (odds.sum() + 1)


def _leading_axes(centred: Floats) -> Floats:
    """A randomised SVD: an exact one of thousands of features would take minutes."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return torch.svd_lowrank(torch.from_numpy(centred), min(KEPT_AXES, *centred.shape))[2].numpy()
