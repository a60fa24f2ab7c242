"""Folders of random weights at real models' sizes, written as fast as the disk takes them."""

import json
import math
import random

from tests.support.models import llama_shapes_of
from tests.support.tensor_files import FROM_PYTORCH, header_of

LLAMA_8B = {
    "model_type": "llama",
    "dtype": "bfloat16",
    "vocab_size": 128256,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 8192,
    "rope_theta": 500000,
    "rms_norm_eps": 1e-5,
}
LLAMA_70B = LLAMA_8B | {
    "hidden_size": 8192,
    "intermediate_size": 28672,
    "num_hidden_layers": 80,
    "num_attention_heads": 64,
}
SMOLLM2_360M = LLAMA_8B | {
    "vocab_size": 49152,
    "hidden_size": 960,
    "intermediate_size": 2560,
    "num_attention_heads": 15,
    "num_key_value_heads": 5,
    "tie_word_embeddings": True,
    "rope_theta": 100000,
}


def write_large_llama(folder, config):
    """Norms are 1. Matrices are cut from a seeded pool of bfloat16 between ±1/128 and ±1/32."""
    generator, pool_bytes, most_bytes = random.Random(1), 2**23, 2**21 - 6
    pool = bytearray(generator.randbytes(pool_bytes))
    pool[1::2] = pool[1::2].translate(bytes(high & 0x80 | 0x3C for high in range(256)))

    shapes = llama_shapes_of(config)
    sizes = {name: ("BF16", shape, 2 * math.prod(shape)) for name, shape in shapes.items()}

    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    with (folder / "model.safetensors").open("wb") as file:
        file.write(header_of(sizes, FROM_PYTORCH, alignment=8))
        for shape in shapes.values():
            if len(shape) == 1:
                file.write(b"\x80\x3f" * shape[0])
                continue
            for left in range(2 * math.prod(shape), 0, -most_bytes):
                start = generator.randrange(0, pool_bytes - most_bytes, 2)
                file.write(memoryview(pool)[start : start + min(left, most_bytes)])
    return folder
