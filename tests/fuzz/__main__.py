"""Fuzzes the readers of input files, each for some seconds of processor time."""

import argparse
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.fuzz.seeds import READERS
from tools.project import BUILD

FOLDER = BUILD / "fuzz"
# libFuzzer's own seed is fixed, and the corpus that earlier runs left is what varies.
OPTIONS = [
    "-seed=1",
    "-max_len=4096",
    "-timeout=60",
    "-malloc_limit_mb=256",
    "-use_value_profile=1",
]


def prepare(reader):
    """Adds the seeds to the corpus of earlier runs, and returns the fuzzer's command."""
    seeds, words = READERS[reader]
    folder = FOLDER / reader
    corpus = folder / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    escaped = ("".join(f"\\x{ord(byte):02x}" for byte in word) for word in words.split())
    (folder / "words").write_text("".join(f'"{word}"\n' for word in escaped))
    options = [*OPTIONS, f"-dict={folder / 'words'}", f"-artifact_prefix={folder}/"]
    return [FOLDER / "bin" / f"fuzz_{reader}", *options, "-print_final_stats=1", corpus]


def processor_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def survives(reader, seconds):
    """libFuzzer's own limit is on the wall clock, by which a busy machine would fuzz less."""
    command = prepare(reader)
    log = FOLDER / reader / "log"
    used = 0
    # Every input is written as a file, which is fastest in memory.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch, log.open("w") as output:
        environment = {"UBSAN_OPTIONS": "print_stacktrace=1", **os.environ, "TMPDIR": scratch}
        with subprocess.Popen(command, stderr=output, env=environment) as process:
            while process.poll() is None and (used := processor_seconds(process)) < seconds:
                time.sleep(0.2)
            process.send_signal(signal.SIGUSR1)  # It then ends with its statistics.
    text = log.read_text(errors="replace")
    if process.returncode != 0:
        report = "\n".join(line[:200] for line in text.splitlines()[-80:])
        print(f"{report}\n{reader}: failed after {used:.0f} s. All of the output is in {log}")
        return False
    inputs = int(re.findall(r"number_of_executed_units: (\d+)", text)[-1])
    edges = int(["0", *re.findall(r" cov: (\d+)", text)][-1])
    print(f"{reader}: survived {inputs:,} inputs in {used:.0f} s, over {edges:,} edges", flush=True)
    return True


def main():
    parser = argparse.ArgumentParser(prog="./run fuzz", description=__doc__)
    parser.add_argument("--jobs", type=int, default=1, help="how many to fuzz at once")
    parser.add_argument("--seconds", type=float, default=600, help="for each; default: 600")
    parser.add_argument("readers", nargs="*", metavar="READER", help=f"of {', '.join(READERS)}")
    arguments = parser.parse_args()
    for reader in arguments.readers:
        if reader not in READERS:
            parser.error(f"there is no reader {reader}; choose from {', '.join(READERS)}")
    with ThreadPoolExecutor(arguments.jobs) as pool:
        readers = dict.fromkeys(arguments.readers or READERS)
        results = list(pool.map(lambda reader: survives(reader, arguments.seconds), readers))
    return 0 if all(results) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
