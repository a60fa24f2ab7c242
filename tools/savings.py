"""Plain ./run: runs every lesson with no flags, and prints one table of what each saved."""

import json
import re
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from tools.project import ROOT, program, samples

HEADER = ("Lesson", "Baseline", "Peak", "Best", "Peak", "Saved")
RIGHT_ALIGNED = {"Peak", "Saved"}


def lessons() -> list[str]:
    """Returns the lessons in the home page's order, with any that it lacks at the end."""
    home = (ROOT / "docs" / "index.md").read_text(encoding="utf-8")
    course = re.findall(r"^lessons/(\w+)$", home, re.MULTILINE)
    found = set(samples()) - {"finetune"}
    return [name for name in course if name in found] + sorted(found - set(course))


def peak(run: dict[str, Any]) -> tuple[int, str]:
    """Returns a run's device bytes, and their text, which says so if they are only predicted."""
    if "reserved_bytes" in run:  # An allocator changes what is reserved, and not the tensors.
        return run["reserved_bytes"], f"{run['reserved_bytes'] / 2**20:,.1f} MiB (reserved)"
    measured = "peak_device_bytes" in run
    size_bytes = run["peak_device_bytes" if measured else "predicted_device_bytes"]
    return size_bytes, f"{size_bytes / 2**20:,.1f} MiB{'' if measured else ' (predicted)'}"


def row(report: dict[str, Any]) -> list[str]:
    """Returns a lesson's row. Its first run is the baseline, and its last is the best."""
    baseline, best = report["runs"][0], report["runs"][-1]
    (before_bytes, before), (after_bytes, after) = peak(baseline), peak(best)
    cells = [report["sample"], baseline["name"], before]
    if best is baseline:
        return [*cells, "-", "-", "-"]
    return [*cells, best["name"], after, f"{1 - after_bytes / before_bytes:.1%}"]


def table(reports: Sequence[dict[str, Any]]) -> str:
    """Returns the table of the lessons' reports, under a line that names their device."""
    rows = [list(HEADER), *map(row, reports)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(
            cell.rjust(width) if title in RIGHT_ALIGNED else cell.ljust(width)
            for cell, width, title in zip(cells, widths, HEADER, strict=True)
        )
        for cells in rows
    ]
    devices = " and ".join(sorted({report["device"] for report in reports}))
    return "\n".join([f"Peak device memory (device: {devices})", "", *lines])


def run_lesson(lesson: str) -> dict[str, Any] | None:
    """Returns a lesson's report, or None if it fails."""
    if not program(lesson).exists():
        print(f"run: samples/{lesson}/ built no {program(lesson).name}", file=sys.stderr)
        return None
    print(f"run: running {lesson}", file=sys.stderr)
    result = subprocess.run([program(lesson), "--json", "-"], stdout=subprocess.PIPE)
    if result.returncode != 0:
        return None
    report: dict[str, Any] = json.loads(result.stdout)
    return report


def main() -> int:
    """Returns 0, or 1 if any lesson fails. The others still run."""
    reports = {lesson: run_lesson(lesson) for lesson in lessons()}
    if whole := [report for report in reports.values() if report]:
        print(f"\n{table(whole)}\n\n./run <lesson> shows one in full.\n", flush=True)
    failed = [lesson for lesson, report in reports.items() if not report]
    for lesson in failed:
        print(f"run: {lesson} failed; ./run {lesson} runs it alone", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
