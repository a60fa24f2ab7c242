"""Small Hugging Face folders, written with the standard library alone."""

import json
import math
import random
import shutil
import struct

from tests.support.programs import ROOT, TEXT
from tests.support.tensor_files import FROM_PYTORCH, write_packed

TOKENIZER = ROOT / "tests" / "fixtures" / "tokenizer"

# No two sizes are equal, and the vocabulary is a little larger than the tokenizer's 400.
ODD = {"vocab_size": 409, "n_positions": 71, "n_embd": 42, "n_layer": 3, "n_head": 6}
ODD_LLAMA = {
    "vocab_size": 409,
    "max_position_embeddings": 607,
    "hidden_size": 60,
    "intermediate_size": 53,
    "num_hidden_layers": 3,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
}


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


def llama_shapes_of(config):
    kind, width, inner = config["model_type"], config["hidden_size"], config["intermediate_size"]
    head = config.get(
        "head_dim", 128 if kind == "qwen3" else width // config["num_attention_heads"]
    )
    queries, keys = head * config["num_attention_heads"], head * config["num_key_value_heads"]
    attention_bias, mlp_bias = config.get("attention_bias"), config.get("mlp_bias")
    block = {  # Each weight's shape, and whether it has a bias.
        "input_layernorm": ([width], False),
        "self_attn.q_proj": ([queries, width], attention_bias or kind == "qwen2"),
        "self_attn.k_proj": ([keys, width], attention_bias or kind == "qwen2"),
        "self_attn.v_proj": ([keys, width], attention_bias or kind == "qwen2"),
        "self_attn.o_proj": ([width, queries], attention_bias),
        "post_attention_layernorm": ([width], False),
        "mlp.gate_proj": ([inner, width], mlp_bias),
        "mlp.up_proj": ([inner, width], mlp_bias),
        "mlp.down_proj": ([width, inner], mlp_bias),
    }
    if kind == "qwen3":
        block |= {"self_attn.q_norm": ([head], False), "self_attn.k_norm": ([head], False)}

    table = [config["vocab_size"], width]
    shapes = {"model.embed_tokens.weight": table, "model.norm.weight": [width]}
    if not config.get("tie_word_embeddings"):
        shapes["lm_head.weight"] = table
    for i in range(config["num_hidden_layers"]):
        for name, (shape, has_bias) in block.items():
            shapes[f"model.layers.{i}.{name}.weight"] = shape
            if has_bias:
                shapes[f"model.layers.{i}.{name}.bias"] = shape[:1]
    return shapes


def write_model(folder, **changes):
    """Write a model with seeded weights that are large enough for every layer to matter."""
    config = {"model_type": "gpt2", "bos_token_id": 0, "eos_token_id": 0, **ODD, **changes}
    shapes = {f"transformer.{name}": shape for name, shape in shapes_of(config).items()}
    return write_folder(folder, config, shapes)


def write_llama(folder, model_type="llama", **changes):
    """The same for the Llama family. The changes are keys of its config."""
    config = {
        "model_type": model_type,
        "bos_token_id": 0,
        "eos_token_id": 0,
        **ODD_LLAMA,
        **changes,
    }
    return write_folder(folder, config, llama_shapes_of(config))


def write_tokens(path, vocabulary, count):
    """Write seeded ids as a .npy file. Small ids come far more often, as in a real text."""
    generator = random.Random(2)
    ids = [int(vocabulary * generator.random() ** 4) for _ in range(count)]
    header = repr({"descr": "<i4", "fortran_order": False, "shape": (count,)}).ljust(117) + "\n"
    start = b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode()
    path.write_bytes(start + struct.pack(f"<{count}i", *ids))
    return path


def write_folder(folder, config, shapes):
    shutil.copytree(TOKENIZER, folder)
    (folder / "config.json").write_text(json.dumps(config))

    generator = random.Random(1)
    tensors = {}
    for name, shape in shapes.items():
        center = 1 if len(shape) == 1 and name.endswith(".weight") else 0
        values = [center + 0.5 * (generator.random() - 0.5) for _ in range(math.prod(shape))]
        tensors[name] = ("F32", shape, struct.pack(f"<{len(values)}f", *values))
    write_packed(folder / "model.safetensors", tensors, FROM_PYTORCH)
    return folder


def write_wrapping_job(folder):
    """Write a job with dropout, whose data wraps round after two steps, and return its flags."""
    text = folder / "book.txt"
    text.write_text(TEXT.read_text()[:500])
    flags = ["--batch", "5", "--seq", "31", "--dropout", "0.1", "--lr", "1e-3", "--threads", "1"]
    return ["--model", write_model(folder / "model"), "--text", text, *flags]
