"""Small Hugging Face GPT-2 folders, written with the standard library alone."""

import json
import math
import random
import shutil
import struct

from tests.support.programs import ROOT, TEXT

TOKENIZER = ROOT / "tests" / "fixtures" / "tokenizer"

# No two sizes are equal, and the vocabulary is a little larger than the tokenizer's 400.
ODD = {"vocab_size": 409, "n_positions": 71, "n_embd": 42, "n_layer": 3, "n_head": 6}


def shapes_of(config):
    width = config["n_embd"]
    inner = config.get("n_inner") or 4 * width
    shapes = {
        "wte.weight": [config["vocab_size"], width],
        "wpe.weight": [config["n_positions"], width],
    }
    block = {
        "ln_1": [width],
        "attn.c_attn": [width, 3 * width],
        "attn.c_proj": [width, width],
        "ln_2": [width],
        "mlp.c_fc": [width, inner],
        "mlp.c_proj": [inner, width],
    }
    layers = {f"h.{i}.{name}": s for i in range(config["n_layer"]) for name, s in block.items()}
    for layer, shape in {**layers, "ln_f": [width]}.items():
        shapes[f"{layer}.weight"] = shape
        shapes[f"{layer}.bias"] = shape[-1:]
    return shapes


def write_model(folder, **changes):
    """Write a model with seeded weights that are large enough for every layer to matter."""
    config = {"model_type": "gpt2", "bos_token_id": 0, "eos_token_id": 0, **ODD, **changes}
    shutil.copytree(TOKENIZER, folder)
    (folder / "config.json").write_text(json.dumps(config))

    generator = random.Random(1)
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, shape in shapes_of(config).items():
        center = 1 if len(shape) == 1 and name.endswith(".weight") else 0
        values = [center + 0.5 * (generator.random() - 0.5) for _ in range(math.prod(shape))]
        offsets = [len(data), len(data) + 4 * len(values)]
        header[f"transformer.{name}"] = {"dtype": "F32", "shape": shape, "data_offsets": offsets}
        data += struct.pack(f"<{len(values)}f", *values)
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    return folder


def write_wrapping_job(folder):
    """Write a job with dropout, whose data wraps round after two steps, and return its flags."""
    text = folder / "book.txt"
    text.write_text(TEXT.read_text()[:500])
    flags = ["--batch", "5", "--seq", "31", "--dropout", "0.1", "--lr", "1e-3", "--threads", "1"]
    return ["--model", write_model(folder / "model"), "--text", text, *flags]
