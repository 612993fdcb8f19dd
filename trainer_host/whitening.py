"""The linear map under which a plain cosine compares sounds well."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from edge_cl.arrays import Floats


def class_means(vectors: Floats, classes: Floats) -> Floats:
    """One row for each of the classes 0, 1, 2..."""
    members = sparse.csr_array((np.ones(len(classes), np.float32), (classes, np.arange(len(classes)))))
    return np.asarray(members @ vectors / members.sum(1)[:, None].clip(min=1))


def whitening(vectors: Floats, classes: Floats, shrinkage: float) -> Floats:
    """Evens out the spread within classes. `shrinkage` times the mean variance is first added in every direction."""
    residuals = (vectors - class_means(vectors, classes)[classes]).astype(np.float64)
    variances, axes = np.linalg.eigh(residuals.T @ residuals / len(residuals))
    return np.asarray(axes / np.sqrt(variances.clip(min=0) + shrinkage * variances.mean() + 1e-12), np.float32)


def principal_axes(centred: Floats, count: int) -> Floats:
    """[dimensions, count], the widest first."""
    return np.ascontiguousarray(np.linalg.eigh((centred.T @ centred).astype(np.float64))[1][:, ::-1][:, :count], "f4")
