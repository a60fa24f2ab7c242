"""The table that plain ./run prints."""

import json
import re

from tests.support.scripts import write_script
from tools import savings
from tools.project import ROOT

MIB = 2**20


def run(name, predicted_mib, peak_mib=None):
    measured = {} if peak_mib is None else {"peak_device_bytes": peak_mib * MIB}
    return {"name": name, "predicted_device_bytes": predicted_mib * MIB} | measured


def test_the_table_compares_the_first_run_with_the_last_and_labels_predictions():
    runs = [run("whole", 2000), run("half", 1, 1000), run("eighth", 1, 500)]
    reports = [
        {"sample": "measure", "device": "cpu", "runs": [run("plain", 1, 3)]},
        {"sample": "split", "device": "cpu", "runs": runs},
    ]
    assert savings.table(reports).splitlines() == [
        "Peak device memory (device: cpu)",
        "",
        "Lesson   Baseline                     Peak  Best         Peak  Saved",
        "measure  plain                     3.0 MiB  -               -      -",
        "split    whole     2,000.0 MiB (predicted)  eighth  500.0 MiB  75.0%",
    ]


def test_allocators_are_compared_by_what_they_reserve():
    runs = [run(name, 1, 1) | {"reserved_bytes": mib * MIB} for name, mib in (("a", 4), ("b", 3))]
    assert savings.row({"sample": "holes", "runs": runs})[-2:] == ["3.0 MiB (reserved)", "25.0%"]


def test_every_sample_but_finetune_runs_in_reading_order(monkeypatch):
    samples = ["a_new_one", "finetune", "gradient_accumulation", "measure_memory"]
    monkeypatch.setattr(savings, "samples", lambda: samples)
    assert savings.lessons() == ["measure_memory", "gradient_accumulation", "a_new_one"]


def test_a_lesson_that_fails_is_named_and_the_others_still_run(monkeypatch, tmp_path, capsys):
    report = {"sample": "whole", "device": "cpu", "runs": [run("plain", 1, 3)]}
    for name, script in {"broken": "exit 3", "whole": f"echo '{json.dumps(report)}'"}.items():
        write_script(tmp_path / name, script)
    monkeypatch.setattr(savings, "lessons", lambda: ["broken", "missing", "whole"])
    monkeypatch.setattr(savings, "program", lambda name: tmp_path / name)

    assert savings.main() == 1
    printed, said = capsys.readouterr()
    assert "3.0 MiB" in printed
    assert [line.split()[1] for line in said.splitlines() if "failed" in line] == [
        "broken",
        "missing",
    ]


def test_the_reading_order_is_the_home_pages_course():
    page = (ROOT / "docs" / "index.md").read_text("utf-8")
    course = re.findall(r"^lessons/(\w+)$", page, re.MULTILINE)
    assert [lesson for lesson in course if lesson != "finetune"] == savings.lessons()
