"""The real job: SmolLM2-135M on 4 sequences, beside transformers, peft and bitsandbytes."""

import json
import os
import random
from functools import cache
from pathlib import Path

from tests.benchmarks.benchmark import (
    FINETUNE,
    ROOT,
    Benchmark,
    Figure,
    Machine,
    Measure,
    peer,
    scratch_folder,
)
from tests.benchmarks.steps import LENGTHS, training

# Each rung adds its flags, Headroom's and PyTorch's, to those above it. PyTorch cannot stream.
RUNGS: dict[str, tuple[str, str | None]] = {
    "plain": ("", ""),
    "accumulation": ("--micro-batch 1", "--micro-batch 1"),
    "checkpointing": ("--checkpointing block", "--checkpointing"),
    "bfloat16": ("--precision bfloat16", "--precision bfloat16"),
    "lora": ("--lora 8", "--lora 8"),
    "nf4": ("--quantize nf4", "--quantize nf4"),
    "streaming": ("--offload disk", None),
}


def write_data(folder: Path, seq: int, *, has_chats: bool) -> Path:
    """Random words. A chat's answer is about half of it, and is cut at `seq`."""
    vocabulary = (ROOT / "LICENSE").read_text().split()
    generator = random.Random(0)

    def words(count: int) -> str:
        return " ".join(generator.choices(vocabulary, k=count))

    if not has_chats:
        (folder / "text.txt").write_text(words(16 * seq))
        return folder / "text.txt"
    turns = {"user": seq // 3, "assistant": seq}
    with (folder / "chats.jsonl").open("w") as file:
        for _ in range(4):
            messages = [{"role": role, "content": words(count)} for role, count in turns.items()]
            print(json.dumps({"messages": messages}), file=file)
    return folder / "chats.jsonl"


def job(command: list[str], seq: int, *, has_chats: bool) -> Measure:
    def measure(machine: Machine) -> dict[str, float]:
        with scratch_folder() as folder:
            data = write_data(Path(folder), seq, has_chats=has_chats)
            inputs = ["--model", os.environ["HEADROOM_SMOLLM2_FOLDER"], "--text", str(data)]
            return training([*command, *inputs], seq, cpu_steps=2)(machine)

    return measure


@cache
def headroom(flags: str, seq: int, *, has_chats: bool = False) -> Measure:
    as_the_peer = "--order file --long-examples cut" if has_chats else "--order file"
    return job([*FINETUNE, *as_the_peer.split(), *flags.split()], seq, has_chats=has_chats)


@cache
def pytorch(flags: str, seq: int, *, has_chats: bool = False) -> Measure:
    command = [*peer("peer/torch_peer.py"), "--live-bytes", *flags.split()]
    return job(command, seq, has_chats=has_chats)


def ladder() -> dict[str, Benchmark]:
    rows = {}
    own_flags = peer_flags = ""
    for rung, (own, peers) in RUNGS.items():
        own_flags, peer_flags = f"{own_flags} {own}", f"{peer_flags} {peers}"
        ours = headroom(own_flags, 256)
        theirs = None if peers is None else pytorch(peer_flags, 256)
        target = 0.85 if rung == "plain" else None
        rows[f"ladder_{rung}"] = Benchmark(Figure(ours), Figure(theirs) if theirs else None, target)
        rows[f"ladder_{rung}_live"] = Benchmark(
            Figure(ours, "live"), Figure(theirs, "live") if theirs else None, None, "MiB"
        )
    return rows


def step(flags: str, seq: int, target: float, *, has_chats: bool = False) -> Benchmark:
    ours, theirs = (side(flags, seq, has_chats=has_chats) for side in (headroom, pytorch))
    return Benchmark(Figure(ours), Figure(theirs), target, once=seq > 256)


def smallest_lora(seq: int) -> Benchmark:
    ours = headroom("--lora 8 --micro-batch 1 --checkpointing block", seq)
    theirs = pytorch("--lora 8 --micro-batch 1 --checkpointing", seq)
    return Benchmark(Figure(ours, "live"), Figure(theirs, "live"), 0.5, "MiB", once=True)


BENCHMARKS = ladder() | {"smollm2_long": step("", 1024, 0.85)}
for ending, length in LENGTHS.items():
    BENCHMARKS[f"smollm2_lora{ending}"] = step("--lora 8", length, 0.7)
    BENCHMARKS[f"smollm2_lora_chats{ending}"] = step("--lora 8", length, 0.7, has_chats=True)
    BENCHMARKS[f"smollm2_lora_live{ending}"] = smallest_lora(length)
