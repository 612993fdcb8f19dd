"""A model file cut down to the tensors that are wanted of it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edge_cl.errors import EdgeError

Scale = tuple[float, int]  # an integer stands for scale * (integer - zero)
UNSCALED = (1.0, 0)


class Trimmed(NamedTuple):
    runtime: str
    graph: bytes
    scales: list[Scale]  # of the input, then of each output


def trimmed(file: Path, tensors: Sequence[int | str]) -> Trimmed:
    """An empty name is the model's first output."""
    if not file.is_file() or file.suffix.lower() not in (".tflite", ".onnx"):
        raise EdgeError(f"{file} is no .tflite or .onnx file")
    try:
        return _tflite(file, tensors) if file.suffix.lower() == ".tflite" else _onnx(file, tensors)
    except EdgeError:
        raise
    except Exception as error:  # neither parser has an error type of its own for a damaged file
        raise EdgeError(f"cannot read the model {file}: {error}") from error


def _missing(name: object, outputs: list[str]) -> EdgeError:
    return EdgeError(f"the model has no tensor {name!r}; its outputs are {', '.join(outputs)}")


def _tflite(file: Path, tensors: Sequence[int | str]) -> Trimmed:
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    model = schema.ModelT.InitFromPackedBuf(content := file.read_bytes(), 0)
    for buffer in model.buffers:
        if buffer.offset > 1:  # newer converters put the weights after the flatbuffer
            buffer.data = np.frombuffer(content, np.uint8, buffer.size, buffer.offset)
            buffer.offset = buffer.size = 0
    graph = model.subgraphs[0]
    numbers: dict[int | str, int] = {tensor.name.decode(): n for n, tensor in enumerate(graph.tensors)}
    numbers |= {n: n for n in range(len(graph.tensors))} | {"": int(graph.outputs[0])}
    for name in (name for name in tensors if name not in numbers):
        raise _missing(name, [graph.tensors[n].name.decode() for n in graph.outputs])
    graph.outputs, model.signatureDefs = [numbers[name] for name in tensors], None
    needed, kept = set(graph.outputs), []
    for operator in reversed(graph.operators):
        if needed.intersection(operator.outputs):
            needed.update(operator.inputs)
            kept.append(operator)
    graph.operators = kept[::-1]
    builder = flatbuffers.Builder(0)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")

    def scale(number: int) -> Scale:
        own = graph.tensors[number].quantization
        return (
            (float(own.scale[0]), int(own.zeroPoint[0]))
            if own and own.scale is not None and len(own.scale)
            else UNSCALED
        )

    return Trimmed("litert", bytes(builder.Output()), [scale(n) for n in (graph.inputs[0], *graph.outputs)])


def _onnx(file: Path, tensors: Sequence[int | str]) -> Trimmed:
    import onnx

    model = onnx.load(file)
    graph, outputs = model.graph, [output.name for output in model.graph.output]
    names = [str(name) or outputs[0] for name in tensors]
    for name in set(names) - {name for node in graph.node for name in node.output}:
        raise _missing(name, outputs)
    constants = {tensor.name: tensor for tensor in graph.initializer}

    def scale(node: Any) -> Scale:
        if node is None:
            return UNSCALED
        size, zero, *_ = [*(onnx.numpy_helper.to_array(constants[name]).item() for name in node.input[1:]), 0]
        return float(size), int(zero)

    first = next((n for n in graph.node if n.op_type == "DequantizeLinear" and n.input[0] == graph.input[0].name), None)
    quantizers = {node.output[0]: node for node in graph.node if node.op_type == "QuantizeLinear"}
    scales = [*map(scale, (first, *map(quantizers.get, names)))]
    # Where ONNX Runtime makes signed weights unsigned, it fails on a zero point that two of them share.
    for number, node in enumerate(graph.node):
        if node.op_type == "DequantizeLinear" and len(node.input) > 2 and node.input[2] in constants:
            graph.initializer.append(constants[node.input[2]])
            graph.initializer[-1].name = node.input[2] = f"{node.input[2]}/{number}"
    del graph.output[:]
    graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    return Trimmed("onnx", bytes(model.SerializeToString()), scales)
