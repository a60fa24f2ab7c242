"""An embedding table of 64 floats a row: its time for a lookup, and its memory on a long run."""

import itertools
import random
import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.benchmarks.benchmark import (
    ROOT,
    Benchmark,
    Figure,
    Machine,
    first_run,
    own_program,
    peer,
    scratch_folder,
)
from tests.support.batches import tensor, write_batch

ROWS, DIM, BAGS, IDS_PER_BAG, BATCHES = 2**20, 64, 2048, 20, 8
LOOKUPS = BAGS * IDS_PER_BAG
ZIPF_EXPONENT = 1.05
DISTINCT_ROWS = 8_000_000


@contextmanager
def batches_file() -> Iterator[str]:
    """The batches that both sides train on, over and over."""
    generator = random.Random(0)
    chances = list(itertools.accumulate(k**-ZIPF_EXPONENT for k in range(1, ROWS + 1)))
    by_popularity = generator.sample(range(ROWS), ROWS)
    ids = generator.choices(by_popularity, cum_weights=chances, k=BATCHES * LOOKUPS)
    gradient = [generator.gauss() for _ in range(BAGS * DIM)]
    with scratch_folder() as folder:
        path = write_batch(
            Path(folder, "batches.safetensors"),
            indices=tensor("I64", ids, [BATCHES, LOOKUPS]),
            offsets=list(range(0, LOOKUPS + 1, IDS_PER_BAG)),
            grad_output=tensor("F32", gradient, [BAGS, DIM]),
        )
        yield str(path)


def cached(machine: Machine) -> dict[str, float]:
    """Nanoseconds a lookup, in the median step."""
    setting = [str(machine.threads), machine.device]
    with batches_file() as path:
        program = own_program("embedding_steps")
        ours = first_run([program, path, str(ROWS), "20", *setting])
        theirs = first_run([*peer("benchmarks/embedding_peer.py"), path, str(ROWS), "8", *setting])
    seconds = ours | theirs
    return {
        name: seconds[name] / LOOKUPS * 1e9 for name in ("checked", "ignoring", "bare", "pytorch")
    }


def cold(machine: Machine) -> dict[str, float]:
    """Uniform ids in a table of 8 GiB, so that almost every lookup misses."""
    program = [str(ROOT / "build/bin/headroom-embedding-memchecks"), "--json", "-"]
    flags = f"--rows {2**25} --dim {DIM} --cache-rows {2**17} --zipf 0 --steps 1130".split()
    with scratch_folder() as folder:
        run = first_run([*program, *flags, "--store", folder, *machine.flags()])
    if run["stored_rows"] < DISTINCT_ROWS:
        raise SystemExit(f"The cold run trained only {run['stored_rows']} distinct rows")
    return {
        "nanoseconds": statistics.mean(run["step_seconds"]) / run["lookups_per_step"] * 1e9,
        "device_mib": run["peak_device_bytes"] / 2**20,
        "resident_mib": run["peak_resident_bytes"] / 2**20,
        "million_rows": run["stored_rows"] / 1e6,
    }


def cold_figure(name: str, target: float | None, unit: str) -> Benchmark:
    return Benchmark(Figure(cold, name), None, target, unit, once=True)


checked = Figure(cached, "checked")

BENCHMARKS = {
    "embedding_vs_pytorch": Benchmark(checked, Figure(cached, "pytorch"), 0.5, "ns"),
    "embedding_input_checks": Benchmark(checked, Figure(cached, "ignoring"), 1.05, "ns"),
    "embedding_accessor": Benchmark(checked, Figure(cached, "bare"), None, "ns"),
    "embedding_cold_lookup": cold_figure("nanoseconds", None, "ns"),
    "embedding_cold_rows": cold_figure("million_rows", None, "M"),
    "embedding_device_memory": cold_figure("device_mib", 64, "MiB"),
    "embedding_resident_memory": cold_figure("resident_mib", 512, "MiB"),
}
