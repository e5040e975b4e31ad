"""ONNX files that polyseme writes: a graph, with JSON under the metadata key `polyseme`."""

import json
import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from polyseme.errors import ModelError
from polyseme.errors.extras import import_extra
from polyseme.files.atomic import atomic_output
from polyseme.files.damage import reporting_damage
from polyseme.files.guard import OutputKind
from polyseme.files.limits import load_json
from polyseme.files.stored import check_version

OPSET = 17

_HEADER_KEY = "polyseme"
_OPENING_BYTES = 100  # which hold the producer's name


def is_onnx(path: Path) -> bool:
    """By its name, or else by its start, since a stored file's JSON begins at byte 8."""
    with reporting_damage(path, "a model"):
        opening = _opening(path)
    is_ours = opening[:1] == b"\x08" and _producer("").encode() in opening
    return opening[8:10] != b'{"' and (is_ours or path.suffix.lower() == ".onnx")


def onnx_output(kind: str) -> OutputKind:
    """A file that `write_onnx` writes with this `kind`."""
    mark = _producer(kind).encode()
    return OutputKind(f"an exported {kind}", (".onnx",), lambda path: mark in _opening(path))


def write_onnx(
    path: Path, model: Any, *, kind: str, format_version: int, header: Mapping[str, Any]
) -> None:
    """Add the header to a `ModelProto`, and write it. Protobuf puts the metadata last."""
    model.producer_name, model.producer_version = _producer(kind), ""
    content = model.SerializeToString()
    checksum = {"n_bytes": len(content), "crc32": zlib.crc32(content)}
    fields = {"kind": kind, "format_version": format_version, "checksum": checksum, **header}
    model.metadata_props.add(key=_HEADER_KEY, value=json.dumps(fields))
    with atomic_output(path) as draft:
        draft.write_bytes(model.SerializeToString())


def open_onnx(
    content: bytes, path: Path, *, kind: str, newest_version: int
) -> tuple[Any, dict[str, Any]]:
    """A session of ONNX Runtime that runs on its callers' threads, and the file's header."""
    # Its telemetry is on by default, and that thread makes a forked child abort when it exits.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    runtime = import_extra("onnxruntime", extra="onnx", purpose=f"An exported {kind}")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # it would keep a plan for every shape of input
    options.log_severity_level = 4  # a fault is raised, and needn't be printed too
    with reporting_damage(path, "an ONNX file", fix="Copy or export it again."):
        session = runtime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        text = session.get_modelmeta().custom_metadata_map.get(_HEADER_KEY)
    if text is None:
        raise ModelError(f"{path} is an ONNX file, but not one that polyseme wrote.")
    header = load_json(text, path)
    if (found := header.pop("kind")) != kind:
        raise ModelError(f"{path} holds a {found}, where a {kind} is needed.")
    check_version(path, header.pop("format_version"), newest_version)
    checksum = header.pop("checksum")
    if zlib.crc32(memoryview(content)[: checksum["n_bytes"]]) != checksum["crc32"]:
        raise ModelError(f"{path} is damaged, or its graph was changed. Copy or export it again.")
    return session, header


def _producer(kind: str) -> str:
    return f"polyseme {kind}"


def _opening(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_OPENING_BYTES)
