"""What a benchmark is, and the commands that the benchmarks share."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tools.project import ROOT

FINETUNE = [str(ROOT / "build/bin/headroom-finetune"), "--json", "-"]
GPT2 = [*FINETUNE, "--shape", "small"]


@dataclass(frozen=True)
class Machine:
    device: str
    threads: int

    def flags(self) -> list[str]:
        return ["--threads", str(self.threads), "--device", self.device]


# Runs one command, and returns its figures by name. It runs once a round, whoever needs it.
Measure = Callable[[Machine], dict[str, float]]


@dataclass(frozen=True)
class Figure:
    measure: Measure
    name: str = "seconds"


@dataclass(frozen=True)
class Benchmark:
    """A figure, its peer and the highest ratio to aim for. With no peer, the highest figure."""

    ours: Figure
    peer: Figure | None
    target: float | None
    unit: str = "s"
    once: bool = False  # For a run that takes minutes, or that measures only memory.
    operations: int | None = None  # Of the matrix products in the time that both figures give.


def first_run(command: list[str]) -> dict[str, Any]:
    """Returns the first run of the command's report, with the process's `resident_mib`."""
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"This command failed: {' '.join(command)}")
    run: dict[str, Any] = json.loads(output)["runs"][0]
    return run | {"resident_mib": usage.ru_maxrss / 1024}


def own_program(name: str) -> str:
    return str(ROOT / "build/tests/benchmarks" / name)


def peer(script: str) -> list[str]:
    """The command of a PyTorch script. Its tensors get huge pages, as Headroom's do."""
    return ["env", "THP_MEM_ALLOC_ENABLE=1", sys.executable, str(ROOT / "tests" / script)]


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """A folder on a real disk, which /tmp may not be."""
    return tempfile.TemporaryDirectory(dir=ROOT / "build")
