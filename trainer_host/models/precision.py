"""Mixed precision."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor


def mixed_precision(x: Tensor) -> AbstractContextManager[object]:
    """bfloat16 on a GPU that has it. It has float32's range, so no loss needs scaling."""
    if x.is_cuda and torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.autocast("cuda", torch.bfloat16)
    return nullcontext()
