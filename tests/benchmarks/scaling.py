"""The time and the resident memory of a whole process at ten times the job, against once."""

import json
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from tests.benchmarks.benchmark import FINETUNE, ROOT, Benchmark, Figure, Machine, scratch_folder
from tests.support.large_files import write_dense_tokens, write_text
from tests.support.models import write_model

MIB = 2**20
EMBEDDINGS = [ROOT / "build/bin/headroom-embedding-memchecks", "--json", "-"]
# A deque keeps 128 ids in a block of 512 bytes, and needs 24 more to allocate and find it.
TEXT_ID_BYTES = (512 + 24) / 128

# Writes the inputs for a multiple of the job into a folder, and returns the command.
Job = Callable[[Path, int], list[object]]


def finetune(folder: Path, *flags: object) -> list[object]:
    """The model is so small that the rest of the job shows."""
    model = write_model(folder / "model", n_embd=12, n_layer=1)
    return [*FINETUNE, "--model", model, "--batch", 2, "--seq", 16, *flags]


def text(folder: Path, times: int) -> list[object]:
    return finetune(folder, "--text", write_text(folder / "book.txt", times * 4 * MIB))


def tokens(folder: Path, times: int) -> list[object]:
    return finetune(folder, "--tokens", write_dense_tokens(folder / "ids.bin", times * 128 * MIB))


def steps(folder: Path, times: int) -> list[object]:
    return finetune(folder, "--steps", times * 1000, "--out", folder / "out", "--save-every", 100)


def rows(folder: Path, times: int) -> list[object]:
    flags = ["--cache-rows", 2**15, "--zipf", 0, "--steps", 30, "--store", folder / "store"]
    return [*EMBEDDINGS, "--rows", times * 2**25, *flags]


def run(job: Job, times: int, machine: Machine) -> tuple[float, float]:
    """Returns the seconds, and the peak resident MiB apart from a text's ids."""
    with scratch_folder() as folder:
        command = [*map(str, job(Path(folder), times)), *machine.flags()]
        start = time.perf_counter()
        output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
        seconds = time.perf_counter() - start
    report = json.loads(output)
    (measured,) = report["runs"]
    # The process's own figure, since wait4 gives at least what this larger one held.
    resident_bytes = (measured.get("by_rank") or [measured])[0]["peak_resident_bytes"]
    id_bytes = TEXT_ID_BYTES * report["data_tokens"] if job is text else 0
    return seconds, (resident_bytes - id_bytes) / MIB


def compare(job: Job) -> dict[str, Benchmark]:
    def measure(machine: Machine) -> dict[str, float]:
        names = ("seconds", "mib", "tenfold_seconds", "tenfold_mib")
        return dict(zip(names, (*run(job, 1, machine), *run(job, 10, machine)), strict=True))

    def tenfold(name: str, target: float, unit: str) -> Benchmark:
        return Benchmark(Figure(measure, f"tenfold_{name}"), Figure(measure, name), target, unit)

    return {
        f"tenfold_{job.__name__}_time": tenfold("seconds", 10, "s"),
        f"tenfold_{job.__name__}_resident": tenfold("mib", 1.1, "MiB"),
    }


BENCHMARKS = compare(text) | compare(tokens) | compare(steps) | compare(rows)
