"""The safetensors format, with the standard library alone."""

import json
import struct

FROM_PYTORCH = {"format": "pt"}


def header_of(tensors, metadata=None, alignment=1):
    """The bytes before a file's data. Each tensor is its dtype, its shape and its size in bytes."""
    header, end = {"__metadata__": metadata} if metadata else {}, 0
    for name, (dtype, shape, size_bytes) in tensors.items():
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [end, end + size_bytes]}
        end += size_bytes
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % alignment)
    return struct.pack("<Q", len(text)) + text


def write_packed(path, tensors, metadata=None):
    """Each tensor is its dtype, its shape and its bytes."""
    sizes = {name: (dtype, shape, len(data)) for name, (dtype, shape, data) in tensors.items()}
    path.write_bytes(header_of(sizes, metadata) + b"".join(data for *_, data in tensors.values()))
    return path


def read_packed(path):
    """Each tensor's dtype, shape and bytes."""
    content = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", content)[0]
    header, data = json.loads(content[8:start]), content[start:]
    return {
        name: (entry["dtype"], entry["shape"], data[slice(*entry["data_offsets"])])
        for name, entry in header.items()
        if name != "__metadata__"
    }
