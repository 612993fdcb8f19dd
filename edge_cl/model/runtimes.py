"""A graph on LiteRT or ONNX Runtime, behind one interface."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple, Protocol

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.errors import EdgeError

PACKAGES = {"litert": ("ai_edge_litert", "tflite_runtime"), "onnx": ("onnxruntime",)}
Shape = tuple[int, ...]


class Port(NamedTuple):
    shape: Shape  # -1 where any size will do
    dtype: Any


class Graph(Protocol):
    inputs: list[Port]  # those with the most axes first

    def __call__(self, *inputs: Floats) -> list[Floats]: ...


class LiteRtGraph:
    def __init__(self, content: bytes, threads: int = 1, shape: Shape = ()) -> None:
        """`shape` is that of the first input, if the graph leaves it open."""
        module = import_module(f"{package_of('litert')}.interpreter")
        with muted_native_log():
            self._interpreter = interpreter = module.Interpreter(model_content=content, num_threads=threads)
            inputs = sorted(interpreter.get_input_details(), key=lambda tensor: -len(tensor["shape"]))
            if shape and shape != tuple(inputs[0]["shape"]):
                interpreter.resize_tensor_input(inputs[0]["index"], shape)
            interpreter.allocate_tensors()
        self.inputs = [Port(tuple(tensor["shape_signature"].tolist()), tensor["dtype"]) for tensor in inputs]
        self._inputs = [tensor["index"] for tensor in inputs]
        self._outputs = [tensor["index"] for tensor in interpreter.get_output_details()]

    def __call__(self, *inputs: Floats) -> list[Floats]:
        for index, array in zip(self._inputs, inputs, strict=True):
            self._interpreter.set_tensor(index, array)
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(index) for index in self._outputs]


class OnnxGraph:
    def __init__(self, content: bytes, threads: int = 1, shape: Shape = ()) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.inter_op_num_threads, options.log_severity_level = threads, 1, 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_session_config_entry("session.x64quantprecision", "1")  # or x86 without VNNI saturates
        self._session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        inputs = sorted(self._session.get_inputs(), key=lambda tensor: -len(tensor.shape))
        self._names = [tensor.name for tensor in inputs]
        self.inputs = [
            Port(
                tuple(size if isinstance(size, int) else -1 for size in tensor.shape),
                np.dtype(tensor.type.replace("(float)", "(float32)").removeprefix("tensor(").removesuffix(")")),
            )
            for tensor in inputs
        ]

    def __call__(self, *inputs: Floats) -> list[Floats]:
        return list(self._session.run(None, dict(zip(self._names, inputs, strict=True))))


GRAPHS: dict[str, Callable[[bytes, int, Shape], Graph]] = {"litert": LiteRtGraph, "onnx": OnnxGraph}


def choose_runtime(wanted: str | None, offered: Collection[str] = tuple(PACKAGES)) -> str:
    """`wanted`, or else the first that is installed of those for which a model has a graph."""
    if wanted and wanted not in PACKAGES:
        raise EdgeError(f"no runtime '{wanted}'; choose {' or '.join(PACKAGES)}")
    if wanted and wanted not in offered:
        raise EdgeError(
            f"the model runs only on {' or '.join(offered)}; choose that runtime, or export it for {wanted}"
        )
    candidates = [wanted] if wanted else list(offered)
    if runtime := next(filter(package_of, candidates), None):
        return runtime
    if candidates == ["onnx"]:
        raise EdgeError("ONNX Runtime is not installed; run `pip install onnxruntime`")
    raise EdgeError("LiteRT is not installed; run `pip install ai-edge-litert`")


def package_of(runtime: str) -> str | None:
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
