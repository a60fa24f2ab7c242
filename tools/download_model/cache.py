"""A model's files, and whether the cache already holds those that a command needs."""

import json
from enum import IntEnum
from pathlib import Path
from typing import Any

from huggingface_hub import constants, try_to_load_from_cache

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
VOCABULARIES = (["tokenizer.json"], ["vocab.json", "merges.txt"], ["vocab.txt"])
# The vocabularies come last, so that a download which was cut short never looks whole.
SMALL_FILES = (
    "generation_config.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.txt",
    "vocab.json",
    "merges.txt",
    "tokenizer.json",
)


class Need(IntEnum):
    """How much of a model a command reads. Each includes those before it."""

    CONFIG = 1
    TOKENIZER = 2
    WEIGHTS = 3


def read_object(path: Path) -> dict[str, Any]:
    """Returns a file's JSON object, or an empty one: the sample explains a damaged file."""
    try:
        value = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return value if isinstance(value, dict) else {}


def is_gpt2(snapshot: Path) -> bool:
    """Tells whether the config leaves the model a GPT-2. The sample explains any other."""
    config = read_object(snapshot / CONFIG)
    return bool(config) and config.get("model_type", "gpt2") == "gpt2"


def shard_names(snapshot: Path) -> list[str]:
    """Returns the top-level safetensors files that the index names."""
    weight_map = read_object(snapshot / INDEX).get("weight_map")
    names = map(str, weight_map.values()) if isinstance(weight_map, dict) else ()
    return sorted({name for name in names if name.endswith(".safetensors") and "/" not in name})


def has_weights(snapshot: Path) -> bool:
    """Tells whether the one file of weights is there, or the index and all its shards."""
    names = [WEIGHTS] if (snapshot / WEIGHTS).exists() else [INDEX, *shard_names(snapshot)]
    return all((snapshot / name).exists() for name in names)


def is_tokenizer_settled(model: str, snapshot: Path) -> bool:
    """Tells whether a tokenizer is cached, or the cache knows that there is no more of one."""
    return any(all((snapshot / name).exists() for name in names) for names in VOCABULARIES) or all(
        try_to_load_from_cache(model, name) is not None for name in SMALL_FILES
    )


def cached_snapshot(model: str, need: Need) -> Path | None:
    """Returns the model's folder in the cache if nothing is left to fetch."""
    config = try_to_load_from_cache(model, CONFIG)
    if not isinstance(config, str):
        return None
    snapshot = Path(config).parent
    if need == Need.CONFIG or not is_gpt2(snapshot):
        return snapshot
    if need == Need.WEIGHTS and not has_weights(snapshot):
        return None
    # Offline, a sample may still do without a tokenizer, and says so if it cannot.
    return snapshot if constants.HF_HUB_OFFLINE or is_tokenizer_settled(model, snapshot) else None
