"""A pretrained model's opinion of any stretch of the training data: compact features, and likely labels."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from edge_cl.arrays import Floats, unit
from trainer_host.data.cache import Recording
from trainer_host.data.corpus import Corpus
from trainer_host.data.draws import Draws
from trainer_host.progress import Track
from trainer_host.recipe import Recipe
from trainer_host.teacher_features import SEGMENT_SAMPLES, TeacherFeatures
from trainer_host.whitening import class_means, principal_axes, whitening

KEPT_AXES = 768
SPREAD_FLOOR = 0.1  # of the mean spread, so that a feature that hardly ever fires is not blown up
SIZE = 256
SHRINKAGE = 0.2
SHARPNESS = 14.0
UNFAMILIAR_COSINE = 0.45  # a sound this far from every class is as likely to be none of them


class Teacher:
    """Several pretrained models speak as one, each with an equal say."""

    def __init__(self, corpus: Corpus, recipe: Recipe, device: torch.device, track: Track) -> None:
        sources = [TeacherFeatures(source, recipe.teacher_layers, device) for source in recipe.teachers]
        recordings = corpus.sounds + corpus.unlabelled

        def features(recording: Recording) -> Floats:
            return np.concatenate([source(recording) for source in sources], 1, dtype=np.float32)

        means = np.stack([features(recording).mean(0) for recording in track(recordings, "Asking the teacher")])
        sizes = [source(recordings[0]).shape[1] for source in sources]
        centre, spread = means.mean(0), means.std(0)
        spread = (spread + SPREAD_FLOOR * spread.mean()) * np.repeat(np.sqrt(sizes, dtype=np.float32), sizes)
        standard, numbers = (means - centre) / spread, corpus.class_numbers(recordings)
        labelled, classes = standard[numbers >= 0], numbers[numbers >= 0]
        projection = _leading_axes(standard)
        projection = projection @ whitening(labelled @ projection, classes, SHRINKAGE)
        projection = projection @ principal_axes(standard @ projection, SIZE)
        self.size = projection.shape[1]
        segments = [(features(recording) - centre) / spread @ projection for recording in recordings]
        self._keep(segments, unit(class_means(unit(labelled @ projection), classes)), device)
        candidates = [recipe.candidates_of(recording.clip) for recording in recordings]
        allowed = [[not own or name in own for name in corpus.classes] for own in candidates]
        likeliest = [[own[:1] == [name] for name in corpus.classes] for own in candidates]
        self._allowed, self._likeliest = (torch.tensor(rows, device=device) for rows in (allowed, likeliest))

    def _keep(self, segments: list[Floats], prototypes: Floats, device: torch.device) -> None:
        """Each recording's running sums, so that any stretch of it is one subtraction."""
        self._counts = np.array([len(own) for own in segments])
        self._firsts = np.cumsum([0, *self._counts + 1])
        sums = np.concatenate([np.pad(own, ((1, 0), (0, 0))).cumsum(0, np.float32) for own in segments])
        self._sums, self._prototypes = (torch.from_numpy(array).float().to(device) for array in (sums, prototypes))

    def opinions(self, numbers: Floats, start: Floats, end: Floats, draws: Draws) -> tuple[Tensor, Tensor]:
        """Unit features of the samples from `start` to `end`, and each class's probability.

        `numbers` count the corpus's sounds, and then its unlabelled recordings. Where the recipe names a recording's
        candidates, the teacher chooses among those, and its doubt goes to the first.
        """
        counts = self._counts[numbers]
        first = np.rint(start / SEGMENT_SAMPLES).astype(int).clip(0, counts - 1)
        last = np.rint(end / SEGMENT_SAMPLES).astype(int).clip(first + 1, counts)
        before, after = self._sums[draws.tensor(self._firsts[numbers] + np.stack([first, last]))]
        features = F.normalize(after - before, dim=1)
        odds = (SHARPNESS * (features @ self._prototypes.T - UNFAMILIAR_COSINE)).exp()
        rows = draws.tensor(numbers)
        odds *= self._allowed[rows]
        return features, (odds + self._likeliest[rows]) / (odds.sum(1, keepdim=True) + 1)


def _leading_axes(centred: Floats) -> Floats:
    """A randomised SVD: an exact one of thousands of features would take minutes."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return torch.svd_lowrank(torch.from_numpy(centred), min(KEPT_AXES, *centred.shape))[2].numpy()
