"""Writers of other tools' files, for the tests of the importers."""

import re
import struct
from pathlib import Path

import google_crc32c
import h5py
import numpy as np
import pyarrow

from polyseme.checkpoint import open_checkpoint
from polyseme.checkpoint.fingerprint import fingerprint


def fingerprint_of(model):
    with open_checkpoint(model) as checkpoint:
        return fingerprint(checkpoint)


def random_softmax(n_words, dim):
    rng = np.random.default_rng(0)
    shapes = {"softmax/W": (n_words, dim), "softmax/b": n_words}
    return {name: rng.standard_normal(shape, dtype=np.float32) for name, shape in shapes.items()}


def write_softmax(path, *, n_words, dim):
    with h5py.File(path, "a") as file:
        file.update(random_softmax(n_words, dim))


def read_datasets(path):
    found = {}
    with h5py.File(path) as file:
        file.visititems(
            lambda name, node: found.update({name: node[()]} if hasattr(node, "shape") else {})
        )
    return found


def as_variables(datasets):
    """Undo bilm-tf's dump: the names of training, with its optimiser's slots and its counter."""
    variables = {"global_step": np.array(7, dtype=np.float32)}
    for name, values in datasets.items():
        name = re.sub("/RNN/MultiRNNCell/Cell", "/rnn/multi_rnn_cell/cell_", name)
        for old, new in ("W_0", "kernel"), ("B", "bias"), ("W_P_0", "projection/kernel"):
            name = name.replace(f"LSTMCell/{old}", f"lstm_cell/{new}")
        variables[f"lm/{name}"] = values
        variables[f"lm/{name}/Adagrad"] = np.ones_like(values)
    return variables


def write_bundle(prefix, variables, *, n_shards=1, snappy=False):
    """A TensorFlow checkpoint, with several blocks in its index."""
    shards = [b""] * n_shards
    entries = [(b"", _number(1, n_shards))]
    for count, (name, values) in enumerate(sorted(variables.items())):
        shard, content = count % n_shards, values.tobytes()
        shape = b"".join(_nested(2, _number(1, size)) for size in values.shape)
        dtype = {"float32": 1, "float64": 2, "int32": 3, "float16": 19}[values.dtype.name]
        place = _number(3, shard) + _number(4, len(shards[shard])) + _number(5, len(content))
        entry = _number(1, dtype) + _nested(2, shape) + place + b"\x35" + _checksum(content)
        entries.append((name.encode(), entry))
        shards[shard] += content
    for shard, content in enumerate(shards):
        Path(f"{prefix}.data-{shard:05}-of-{n_shards:05}").write_bytes(content)

    table = bytearray()

    def add_block(pairs):
        body, last = b"", b""
        for key, value in pairs:
            shared = max(n for n in range(len(key) + 1) if last.startswith(key[:n]))
            body += b"".join(map(_varint, (shared, len(key) - shared, len(value))))
            body, last = body + key[shared:] + value, key
        body += struct.pack("<II", 0, 1)
        body = pyarrow.compress(body, "snappy", asbytes=True) + b"\1" if snappy else body + b"\0"
        handle = _varint(len(table)) + _varint(len(body) - 1)
        table.extend(body + _checksum(body))
        return handle

    blocks = [entries[start : start + 20] for start in range(0, len(entries), 20)]
    handles = [(block[-1][0], add_block(block)) for block in blocks]
    footer = (add_block([]) + add_block(handles)).ljust(40, b"\0")
    Path(f"{prefix}.index").write_bytes(table + footer + bytes.fromhex("57fb808b247547db"))


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _number(field, value):
    return _varint(field << 3) + _varint(value) if value else b""


def _nested(field, message):
    return _varint(field << 3 | 2) + _varint(len(message)) + message


def _checksum(content):
    crc = google_crc32c.value(content)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)
