"""One hop of the int8 graph on LiteRT or ONNX Runtime.

Both graphs take float32 log-mel frames [1, steps, bands] and a state [1, size], in that order,
and give one float32 row: the embedding, then the next state.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Protocol

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.errors import EdgeError

PACKAGES = {"litert": ("ai_edge_litert", "tflite_runtime"), "onnx": ("onnxruntime",)}


class Graph(Protocol):
    state_size: int

    def __call__(self, mel: Floats, state: Floats) -> Floats: ...


class LiteRtGraph:
    def __init__(self, content: bytes) -> None:
        module = import_module(f"{_package('litert')}.interpreter")
        with muted_native_log():
            self._interpreter = module.Interpreter(model_content=content, num_threads=1)
            self._interpreter.allocate_tensors()
        state, mel = sorted(self._interpreter.get_input_details(), key=lambda tensor: len(tensor["shape"]))
        self._mel, self._state = mel["index"], state["index"]
        self._output = self._interpreter.get_output_details()[0]["index"]
        self.state_size = int(state["shape"][1])

    def __call__(self, mel: Floats, state: Floats) -> Floats:
        self._interpreter.set_tensor(self._mel, mel)
        self._interpreter.set_tensor(self._state, state)
        self._interpreter.invoke()
        output: Floats = self._interpreter.get_tensor(self._output)
        return output


class OnnxGraph:
    def __init__(self, content: bytes) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1  # its idle threads spin
        options.log_severity_level = 4
        options.add_session_config_entry("session.x64quantprecision", "1")  # or x86 without VNNI saturates
        self._session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        self.state_size = int(self._session.get_inputs()[1].shape[1])

    def __call__(self, mel: Floats, state: Floats) -> Floats:
        return np.asarray(self._session.run(None, {"mel": mel, "state": state})[0])


GRAPHS: dict[str, Callable[[bytes], Graph]] = {"litert": LiteRtGraph, "onnx": OnnxGraph}


def choose_runtime(wanted: str | None) -> str:
    """`wanted`, or else the first runtime that is installed."""
    if wanted and wanted not in PACKAGES:
        raise EdgeError(f"no runtime '{wanted}'; choose {' or '.join(PACKAGES)}")
    for runtime in [wanted] if wanted else PACKAGES:
        if _package(runtime):
            return runtime
    if wanted == "onnx":
        raise EdgeError("ONNX Runtime is not installed; run `pip install onnxruntime`")
    raise EdgeError("LiteRT is not installed; run `pip install ai-edge-litert`")


def _package(runtime: str) -> str | None:
    return next((name for name in PACKAGES[runtime] if find_spec(name)), None)


@contextmanager
def muted_native_log() -> Iterator[None]:
    """LiteRT announces its delegate on file descriptor 2, and has no setting against it."""
    sys.stderr.flush()
    original = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)
