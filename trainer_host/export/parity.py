"""Checks that each int8 graph, on the device runtime, answers as PyTorch does."""

from __future__ import annotations

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.errors import EdgeError
from edge_cl.learn.prototypes import bank_of
from edge_cl.model.bundle import Bundle
from edge_cl.model.model import Model

LEAST_MEAN_COSINE, LEAST_COSINE = 0.99, 0.9
CLEAR_MARGIN = 0.05  # where PyTorch's best class leads by this much, the device must name the same one
LEAST_AGREEMENT = 0.99


def check_parity(bundle: Bundle, audio: Floats, reference: Floats) -> dict[str, float]:
    """Each runtime's mean cosine to `reference`, PyTorch's embeddings of every hop of `audio`."""
    bank, cosines = bank_of(bundle, []), {}
    expected = np.stack([bank.match(embedding).similarities for embedding in reference])
    clear = np.diff(np.sort(expected)[:, -2:])[:, 0] >= CLEAR_MARGIN
    for runtime in bundle.graphs:
        encoder = Model(bundle, runtime).encoder()
        embeddings = np.stack([window.embedding for window in encoder.windows([audio])])
        cosine = (embeddings * reference).sum(1)
        said = np.array([bank.match(embedding).similarities.argmax() for embedding in embeddings])
        agreement = np.mean((said == expected.argmax(1)) | ~clear)
        if not (cosine.mean() >= LEAST_MEAN_COSINE and cosine.min() >= LEAST_COSINE and agreement >= LEAST_AGREEMENT):
            raise EdgeError(
                f"the int8 {runtime} graph strays from PyTorch (mean cosine {cosine.mean():.3f}, "
                f"least {cosine.min():.3f}, same class {agreement:.1%}), so no bundle was written"
            )
        cosines[runtime] = float(cosine.mean())
    return cosines
