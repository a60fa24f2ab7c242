"""Inputs of any size, for the tests and the benchmarks of scaling."""

import json
import struct

from tests.support.tensor_files import header_of
from tools.project import ROOT


def write_text(path, size_bytes):
    """Real prose, over and over: as it is, or as examples if the name ends in .jsonl or .json."""
    text = (ROOT / "LICENSE").read_text()
    is_array = path.suffix == ".json"
    if is_array or path.suffix == ".jsonl":
        end = ", " if is_array else "\n"
        text = "".join(json.dumps({"text": part}) + end for part in text.split("\n\n"))
    with path.open("w") as file:
        file.write("[" if is_array else "")
        for _ in range(size_bytes // len(text)):
            file.write(text)
        file.write('{"text": ""}]' if is_array else "")
    return path


def write_chats(folder, count):
    """Short chats, and a template for them."""
    data, template = folder / "chats.jsonl", folder / "chat.jinja"
    with data.open("w") as file:
        for number in range(count):
            turns = {"user": f"What follows {number}?", "assistant": f"It is {number + 1}."}
            messages = [{"role": role, "content": text} for role, text in turns.items()]
            file.write(json.dumps({"messages": messages}) + "\n")
    template.write_text("{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}")
    return data, template


def write_sparse(path, start, size_bytes):
    """A file that goes on in zeros, which take no room on the disk."""
    with path.open("wb") as file:
        file.write(start)
        file.truncate(size_bytes)
    return path


def write_tokens(path, ids, size_bytes):
    """The ids and then zeros: as int64 in a .npy file, or as uint16 in a .bin file."""
    if path.suffix == ".bin":
        return write_sparse(path, struct.pack(f"<{len(ids)}H", *ids), size_bytes)
    header = f"{{'descr': '<i8', 'fortran_order': False, 'shape': ({size_bytes // 8},)}}"
    start = b"\x93NUMPY\1\0\x76\0" + f"{header:117}\n".encode()
    return write_sparse(path, start + struct.pack(f"<{len(ids)}q", *ids), len(start) + size_bytes)


def write_dense_tokens(path, size_bytes):
    """A .bin file with no holes, which the system would fill with fresh pages during a timing."""
    ids = struct.pack("<256H", *range(256)) * 2048
    with path.open("wb") as file:
        for _ in range(size_bytes // len(ids)):
            file.write(ids)
    return path


def write_replay(path, rows, dim):
    """A batch that reads the last row of a table of zeros."""
    table_bytes = 4 * rows * dim
    batch = {"indices": ("I64", [1], 8), "offsets": ("I64", [2], 16)}
    start = header_of(batch | {"weight": ("F32", [rows, dim], table_bytes)})
    start += struct.pack("<3q", rows - 1, 0, 1)
    return write_sparse(path, start, len(start) + table_bytes)
