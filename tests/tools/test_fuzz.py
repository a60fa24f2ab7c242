"""What ./run fuzz makes of a fuzzer's end, with a script in the fuzzer's place."""

import re

import pytest

from tests.fuzz import __main__ as fuzz
from tests.fuzz.seeds import READERS
from tests.support.scripts import write_script
from tools.project import ROOT


@pytest.fixture
def survives(tmp_path, monkeypatch):
    def run(script):
        write_script(tmp_path / "bin/fuzz_npy", f"exec >&2\n{script}")
        monkeypatch.setattr(fuzz, "FOLDER", tmp_path)
        return fuzz.survives("npy", seconds=0.05)

    return run


def test_a_finding_fails_with_the_fuzzers_report(survives, capsys):
    assert not survives("echo heap-buffer-overflow; exit 1")
    assert "heap-buffer-overflow\nnpy: failed" in capsys.readouterr().out


def test_time_spent_waiting_does_not_count(survives, capsys):
    script = """
        trap 'echo "#9 NEW cov: $edges"; echo "number_of_executed_units: 1234"; exit' USR1
        edges=1; sleep 0.5; edges=2; while :; do :; done
    """
    assert survives(script)
    assert re.fullmatch(
        r"npy: survived 1,234 inputs in \d+ s, over 2 edges\n", capsys.readouterr().out
    )


def test_every_fuzzer_has_seeds():
    sources = {path.stem for path in (ROOT / "tests/fuzz").glob("*.cpp")} - {"support"}
    assert {reader for reader, (seeds, _) in READERS.items() if any(seeds())} == sources
