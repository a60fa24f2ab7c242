"""Small PEFT folders and safetensors files, read and written with the standard library alone."""

import json
import math
import random
import struct

from tests.support.models import llama_shapes_of, shapes_of
from tests.support.tensor_files import FROM_PYTORCH, read_packed, write_packed


def read_tensors(path):
    """Each tensor's dtype, shape and values."""
    tensors = {}
    for name, (dtype, shape, data) in read_packed(path).items():
        if dtype == "BF16":
            data = b"".join(b"\0\0" + data[i : i + 2] for i in range(0, len(data), 2))
        values = struct.unpack(f"<{math.prod(shape)}{'e' if dtype == 'F16' else 'f'}", data)
        tensors[name] = (dtype, shape, list(values))
    return tensors


def write_tensors(path, tensors):
    packed = {}
    for name, (dtype, shape, values) in tensors.items():
        data = struct.pack(f"<{len(values)}{'e' if dtype == 'F16' else 'f'}", *values)
        if dtype == "BF16":
            data = b"".join(data[i + 2 : i + 4] for i in range(0, len(data), 4))
        packed[name] = (dtype, shape, data)
    write_packed(path, packed, FROM_PYTORCH)


def store_as(model, dtype):
    """Rewrite a model's weights in another dtype."""
    path = model / "model.safetensors"
    write_tensors(path, {name: (dtype, *rest) for name, (_, *rest) in read_tensors(path).items()})
    return model


def write_adapter(folder, model, spread=0.2, **changes):
    """Write a seeded adapter for a model's folder. The changes are keys of its config."""
    base = json.loads((model / "config.json").read_text())
    is_gpt2 = base["model_type"] == "gpt2"
    matrices = {
        ("transformer." if is_gpt2 else "") + name.removesuffix(".weight"): shape
        for name, shape in (shapes_of if is_gpt2 else llama_shapes_of)(base).items()
        if len(shape) == 2 and name.startswith(("h.", "model.layers."))
    }
    config = {"peft_type": "LORA", "task_type": "CAUSAL_LM", "r": 4, "lora_alpha": 6}
    config["target_modules"] = sorted({name.split(".")[-1] for name in matrices})
    config |= {"fan_in_fan_out": is_gpt2, **changes}

    generator, tensors = random.Random(3), {}
    for name, stored in matrices.items():
        if not any(name.endswith(f".{target}") for target in config["target_modules"]):
            continue
        outputs, inputs = stored[::-1] if is_gpt2 else stored
        for part, shape in {"A": [config["r"], inputs], "B": [outputs, config["r"]]}.items():
            values = [spread * (generator.random() - 0.5) for _ in range(math.prod(shape))]
            tensors[f"base_model.model.{name}.lora_{part}.weight"] = ("F32", shape, values)
    folder.mkdir()
    (folder / "adapter_config.json").write_text(json.dumps(config))
    write_tensors(folder / "adapter_model.safetensors", tensors)
    return folder
