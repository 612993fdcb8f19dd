"""A `Step` as int8 graphs.

Weights are 8-bit. So are the activations entering each convolution and matrix product, with a range taken from
the hop at hand: as fast as fixed ranges, and no sound is too loud or too quiet for it. The first layer, of a few
hundred weights, stays in float so that the spectrogram is not rounded.
"""

from __future__ import annotations

import logging
import os
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import torch

from edge_cl.model.runtimes import muted_native_log
from trainer_host.export.step import Step


def int8_graphs(step: Step, runtimes: Iterable[str]) -> dict[str, bytes]:
    with _quiet():
        return {runtime: {"litert": _litert, "onnx": _onnx}[runtime](step) for runtime in runtimes}


def _litert(step: Step) -> bytes:
    import litert_torch
    from ai_edge_quantizer import qtyping, quantizer

    quantizing = quantizer.Quantizer(bytearray(litert_torch.convert(step, step.example).model_content()))
    quantizing.add_dynamic_config(".*", qtyping.TFLOperationName.CONV_2D, 8)
    # With a scale for each channel, tflite-runtime 2.14 silently computes a matrix product as zeros.
    quantizing.add_dynamic_config(
        ".*", qtyping.TFLOperationName.FULLY_CONNECTED, 8, qtyping.QuantGranularity.TENSORWISE
    )
    return bytes(quantizing.quantize(enable_progress_report=False).quantized_model)


def _onnx(step: Step) -> bytes:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnx
    from onnxruntime import quantization

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "step.onnx")
        names = ["mel", "state"]
        torch.onnx.export(
            step, step.example, path, input_names=names, dynamo=True, opset_version=18, external_data=False
        )
        quantization.quant_pre_process(path, path, skip_symbolic_shape=True)
        first_layer = next(node.name for node in onnx.load(path).graph.node if node.op_type == "Conv")
        quantization.quantize_dynamic(
            path,
            path,
            ["Conv", "MatMul"],
            per_channel=True,
            weight_type=quantization.QuantType.QUInt8,  # signed weights are twice as slow on x86
            nodes_to_exclude=[first_layer],
        )
        model = onnx.load(path)
    graph = model.graph
    # The exporter records stack traces, with this machine's paths.
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer]
    for part in parts:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    return bytes(model.SerializeToString())


@contextmanager
def _quiet() -> Iterator[None]:
    """The converters print pages of progress and warnings that a user can do nothing about."""
    logging.disable(logging.WARNING)
    try:
        with (
            open(os.devnull, "w") as nowhere,
            redirect_stdout(nowhere),
            redirect_stderr(nowhere),
            warnings.catch_warnings(action="ignore"),
            muted_native_log(),
        ):
            yield
    finally:
        logging.disable(logging.NOTSET)
