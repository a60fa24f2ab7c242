"""Safetensors files of embedding batches, with the standard library alone."""

import struct

from tests.support.tensor_files import read_packed, write_packed

CODES = {"I64": "q", "I32": "i", "I16": "h", "F64": "d", "F32": "f", "F16": "e"}


def tensor(dtype, values, shape=None):
    return dtype, list(values), [len(values)] if shape is None else shape


def matrix(rows, dtype="F32"):
    return tensor(dtype, [value for row in rows for value in row], [len(rows), len(rows[0])])


def write_batch(path, **tensors):
    """A plain list is written as I64."""
    packed = {}
    for name, given in tensors.items():
        dtype, values, shape = tensor("I64", given) if isinstance(given, list) else given
        packed[name] = (dtype, shape, struct.pack(f"<{len(values)}{CODES[dtype]}", *values))
    return write_packed(path, packed)


def read_matrices(path):
    """Each F32 matrix of a file, as a list of rows."""
    return {
        name: [list(row) for row in struct.iter_unpack(f"<{shape[1]}f", data)]
        for name, (_, shape, data) in read_packed(path).items()
    }
