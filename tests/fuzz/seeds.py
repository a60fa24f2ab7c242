"""What each fuzzer starts from: files that its reader accepts, and the words of its format."""

import json
import struct
from itertools import product
from pathlib import Path

FIXTURES = Path(__file__).parents[1] / "fixtures"
FLOAT_BYTES = {"F32": 4, "F16": 2, "BF16": 2}


def parts(*contents):
    """Joins what `take_part` takes apart."""
    return b"\x1c".join(each.encode() if isinstance(each, str) else each for each in contents)


def compact(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def safetensors():
    for path in sorted((FIXTURES / "save_v1").iterdir()):
        content = path.read_bytes()
        end = 8 + int.from_bytes(content[:8], "little")
        yield content
        yield parts(content[8:end], content[end:])
    sizes = {"F4": 1, "U8": 2, "F16": 4, "BF16": 4, "F32": 8, "I32": 8, "I64": 16}
    for dtype, size in sizes.items():
        header = {
            "a": {"dtype": dtype, "shape": [1, 2], "data_offsets": [0, size]},
            "b": {"dtype": "F32", "shape": [0], "data_offsets": [size, size]},
        }
        yield parts(compact(header), bytes(range(size)))


def npy():
    for order, code, version in ("|B1", "<H1", ">h2", "<i1", ">I3", "<q2"):
        ids = struct.pack(f"{order.replace('|', '<')}16{code}", *range(16))
        dtype = f"{order}{'i' if code.islower() else 'u'}{len(ids) // 16}"
        header = f"{{'descr': '{dtype}', 'fortran_order': False, 'shape': (16,), }}\n".encode()
        length = len(header).to_bytes(2 if version == "1" else 4, "little")
        yield b"\x93NUMPY" + bytes([int(version), 0]) + length + header + ids


def bin_files():
    yield (FIXTURES / "finetune_v1/tokens.bin").read_bytes()
    yield struct.pack("<3i1012x16H", 20240520, 1, 16, *range(16))
    yield struct.pack("<3i1012x16I", 20240801, 7, 16, *range(16))


def examples():
    values = [{"text": 'a "long" 学\n', "id": [1.5, None]}, {"text": ""}, {"text": "\U0001f30d"}]
    lines = "".join(json.dumps(value) + "\r\n" for value in values)
    yield lines.encode()
    yield lines.encode("utf-16")
    yield compact(values).encode()
    yield json.dumps(values, indent=1).encode("utf-8-sig")
    yield compact([{"prompt": "A long question", "completion": "学", "text": None}]).encode()
    yield compact({"prompt": "Hi", "completion": " you", "system": "", "history": []}).encode()
    yield compact([{"text": "a"}, {"prompt": "b", "completion": "c"}, {"text": "long"}]).encode()
    yield b"[1] Prose that starts with a bracket."


def chats():
    question, answer = {"role": "user", "content": "学?"}, {"role": "assistant", "content": " é "}
    call = {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": "{}"}}]}
    result = {"role": "tool", "content": [{"type": "text", "text": "1"}]}
    for example in (
        {"messages": [question, answer | {"weight": 0}, question, answer | {"thinking": "So"}]},
        {"messages": [question, call, result, answer], "tools": [{"name": "f"}]},
        {"messages": compact([question, answer]), "documents": [{}], "chat_template_kwargs": {}},
        {"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": ""}]},
        {"instruction": "Add", "input": "1", "output": "2", "system": "S", "history": [["a", "b"]]},
        {"prompt": [question], "completion": [answer]},
    ):
        yield compact(example).encode()
        yield json.dumps([example], indent=1).encode()


def patched(content, change):
    """Applies a JSON merge patch."""
    if not (isinstance(content, dict) and isinstance(change, dict)):
        return change
    return content | {key: patched(content.get(key), value) for key, value in change.items()}


def tokenizer():
    """Every setup of the tokenizer's tests, with few tokens, so that mutations hit the rest."""
    merges = [["t", "h"], ["th", "e"], ["Ġ", "the"], ["e", "e"], ["ee", "ee"], ["Ã", "©"]]
    tokens = [*"the'sp<>/1ĠĊÃ©", *map("".join, merges)]
    vocabulary = {token: number for number, token in enumerate(tokens)}
    pipeline = json.loads((FIXTURES / "tokenizer/tokenizer.json").read_bytes())
    del pipeline["decoder"], pipeline["post_processor"]["pair"]
    pipeline["model"] |= {"vocab": vocabulary, "merges": merges}
    plain = {
        "tokenizer.json": pipeline,
        "vocab.json": vocabulary,
        "merges.txt": "\n".join(["#version: 0.2", *map(" ".join, merges)]),
        "tokenizer_config.json": None,
        "added_tokens.json": None,
        "special_tokens_map.json": None,
        "config.json": None,
    }
    for setup in json.loads((FIXTURES / "tokenizer_ids.json").read_bytes())["setups"].values():
        files = patched(plain, setup["files"])
        if files["tokenizer.json"]:
            files |= {"vocab.json": None, "merges.txt": None}
        texts = [compact(each) if isinstance(each, dict) else each or "" for each in files.values()]
        yield parts("the step's <sep> \n11 é</s> the<|endoftext|>", *texts)
        yield parts("e", *texts)
    yield from tokenizer_kinds(merges)


def tokenizer_kinds(merges):
    """Every kind's stages, round a vocabulary that has both bytes and characters."""
    merges = [*merges, ["▁", "the"], ["▁", "▁"]]
    tokens = ["<unk>", "<s>", "</s>", *"the's<>/1ĠĊÃ©▁", "<0x0A>", "<0xC3>", "<0xA9>"]
    tokens += map("".join, merges)
    model = {"vocab": {token: number for number, token in enumerate(tokens)}, "merges": merges}
    for kind in json.loads((FIXTURES / "tokenizer_kinds.json").read_bytes())["kinds"].values():
        pipeline = patched(kind["pipeline"], {"model": model | {"unk_token": "<unk>"}})
        files = [compact(pipeline), "", "", compact(kind["config"])]
        yield parts("the  the's\n1111 é e\u0323\u0301\u1112\u1161</s> the<x y>", *files)
        yield parts("e", *files)


def snapshot():
    def header(number):
        strings = ["1", "1", "24", "$layout", "$state", str(number), "1", "1", "--batch", "4", ""]
        return struct.pack("<q", number) + b"$header".ljust(32) + "\0".join(strings).encode()

    yield parts(header(1), "", bytes(48))
    yield parts(header(3), header(2), bytes(48))


def configs():
    yield (FIXTURES / "finetune_v1/config.json").read_bytes()
    yield (FIXTURES / "nf4/single/config.json").read_bytes()
    rope = {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}
    for keys in (
        {"model_type": "llama", "rope_scaling": rope, "attention_bias": True, "pad_token_id": -1},
        {"model_type": "mistral", "sliding_window": 4, "rope_theta": 1e6},
        {"model_type": "qwen3", "use_sliding_window": True, "max_window_layers": 1},
    ):
        yield parts(compact(keys | {"num_hidden_layers": 2}), compact({"eos_token_id": [1, 2]}))


def adapter():
    """Each way to name the targets, with weights of each dtype."""
    unset = dict.fromkeys(["modules_to_save", "layers_to_transform", "revision"])
    config = unset | {"peft_type": "LORA", "r": 2, "lora_alpha": 3, "lora_dropout": 0.1}
    config |= {"bias": "none", "init_lora_weights": "gaussian", "rank_pattern": {}}
    cases = [  # The model, its matrix in each block, that matrix's outputs, and more of the config.
        ("gpt2", "transformer.h.{}.attn.c_attn", 6, {"target_modules": ["c_attn"]}),
        ("llama", "model.layers.{}.mlp.up_proj", 3, {"target_modules": ["mlp.up_proj", "other"]}),
        ("llama", "model.layers.{}.mlp.up_proj", 3, {"target_modules": "all-linear"}),
    ]
    for (model, matrix, outputs, more), (dtype, size) in product(cases, FLOAT_BYTES.items()):
        header, end = {}, 0
        for block, (part, rows) in product(range(2), {"A": 2, "B": outputs}.items()):
            start, end = end, end + rows * 2 * size
            name = f"base_model.model.{matrix.format(block)}.lora_{part}.weight"
            header[name] = {"dtype": dtype, "shape": [rows, 2], "data_offsets": [start, end]}
        keys = config | more | {"use_rslora": dtype == "F16"}
        yield parts(model, compact(keys), compact(header), bytes(end))


def bitsandbytes():
    config = {"quant_method": "bitsandbytes", "load_in_4bit": True, "bnb_4bit_quant_type": "nf4"}
    config |= {"bnb_4bit_use_double_quant": True, "llm_int8_skip_modules": ["lm_head"]}
    state = {"quant_type": "nf4", "blocksize": 64, "dtype": "bfloat16", "shape": [43, 3]}
    state |= {"nested_blocksize": 256, "nested_offset": 0.25}
    single = {"": ["U8", [65, 1]], ".quant_state.bitsandbytes__nf4": 0}
    single |= {".quant_map": ["F32", [16]], ".absmax": ["F32", [3]]}
    double = {".absmax": ["U8", [3]], ".nested_absmax": ["F32", [1]]}
    double |= {".nested_quant_map": ["F32", [256]]}
    for tensors in (single, single | double, single | {"": ["BF16", [33, 1]]}):
        yield parts(*map(compact, (config, state, tensors)), struct.pack("<2f", 0.3, -1))


NUMBERS = "0 -1 0.5 1e300 2147483648 4294967297 281474976710656 4503599627370496 \
           9223372036854775807 18446744073709551616"
JSON = NUMBERS + r' null true false [] {} "" "":0, [[]], \u0000 \ud800'

# For each reader, its seeds and its dictionary. libFuzzer also learns words from comparisons.
READERS = {
    "safetensors": (safetensors, JSON + ' "__metadata__":{}, F6_E2M3 F8_E4M3 BOOL F64 C64'),
    "npy": (npy, NUMBERS + " 'descr': 'shape': <i8 >u2 |i1 <f4 L, (0,) (2,8)"),
    "bin": (bin_files, "\x93NUMPY \x1f\x8b\x08 PK\x03\x04"),
    "examples": (
        examples,
        JSON + ' {"text":"a"}, "messages": "prompt": "completion": NaN Infinity \x1a \xef\xbb\xbf',
    ),
    "chats": (
        chats,
        JSON + ' {"role":"bot","content":"<end>"}, "system" "user" "assistant" "weight":0, NaN'
        ' "reasoning":"a", "add_generation_prompt":1 "messages":[] \\n \\u0085 \xe3\x80\x80',
    ),
    "tokenizer": (
        tokenizer,
        JSON + ' "lstrip":true, "rstrip":true, "normalized":true, "add_prefix_space":true,'
        ' "add_bos_token":true, "add_eos_token":true, "bos_token":null, "content":"",'
        ' "additional_special_tokens":["e"], "extra_special_tokens":{"a":"t"}, "normalizers":[]'
        ' {"Sequence":0}, {"id":1,"content":"e"}, "ids":[1] '
        '"ignore_merges":true, "fuse_unk":true, "a_token":"e", {"type":"NFC"}, "Regex": "String": '
        r"(?: (?i: (?! (?= [^ {1,3} ++ *? \\s \\S \\p{L} \\p{M} "
        "Infinity NaN \\u3000 \xe3\x80\x80 \xef\xbb\xbf",
    ),
    "snapshot": (snapshot, NUMBERS + " $header $layout $state"),
    "config": (configs, JSON + ' "linear" "sliding_attention", "head_dim":2, "n_inner":1, NaN'),
    "adapter": (
        adapter,
        JSON + ' "use_dora":true, "q_proj", "lm_head", "1.mlp.up_proj", "pissa" 512 1e-300 I32',
    ),
    "bitsandbytes": (bitsandbytes, JSON + ' fp4 gptq "load_in_8bit":true, float16 F16 \x80\x7f'),
}
