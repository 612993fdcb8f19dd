"""Mixed precision."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor


def mixed_precision(x: Tensor, on_cpu: bool = False) -> AbstractContextManager[object]:
    """bfloat16 on a processor that has it. It has float32's range, so no loss needs scaling."""
    if torch.cuda.is_bf16_supported(including_emulation=False) if x.is_cuda else on_cpu and cpu_has_bf16():
        return torch.autocast(x.device.type, torch.bfloat16)
    return nullcontext()


def cpu_has_bf16() -> bool:
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
