"""The lesson, and the memory gate as a build would run it."""

import json
import re

import pytest

from tests.support.programs import ROOT, report, run

FINETUNE = ["--seq", "32", "--steps", "1"]


@pytest.fixture(scope="module")
def dry():
    return report("finetune", *FINETUNE, "--dry-run")


@pytest.fixture
def gate(tmp_path):
    """Runs the gate on two reports, each given as an object or as a file's bytes."""

    def compare(baseline, current, *flags):
        for name, content in (("old.json", baseline), ("new.json", current)):
            data = content if isinstance(content, bytes) else json.dumps(content).encode()
            (tmp_path / name).write_bytes(data)
        files = ["--baseline", "old.json", "--current", "new.json"]
        return run("batch_fitting", *files, *flags, cwd=tmp_path)

    return compare


def with_run(whole, **changes):
    return whole | {"runs": [whole["runs"][0] | changes]}


def test_the_planner_fills_the_budget_that_halving_overshoots():
    lesson = report("batch_fitting", "--steps", "1")
    whole, halved, planned = lesson["runs"]
    assert (halved["plan"]["micro_batch"], halved["failed_attempts"]) == (3, 2)
    assert planned["plan"]["micro_batch"] == 4
    assert planned["peak_device_bytes"] <= lesson["budget_bytes"] < whole["peak_device_bytes"]
    for other in (halved, planned):
        assert other["losses"] == pytest.approx(whole["losses"], rel=1e-5)
    assert lesson["planted_bytes"] == 4 * 128 * 96 * 4


def test_the_largest_batch_trains_and_one_more_is_refused():
    flags = [*FINETUNE, "--budget", "40MiB"]
    batch = report("batch_fitting", *flags, "--dry-run")["largest_batch_lean_block"]
    flags += ["--micro-batch", "65536", "--checkpointing", "block", "--kernels", "lean"]
    flags += ["--offload", "none"]
    assert run("finetune", *flags, "--batch", batch).returncode == 0
    assert run("finetune", *flags, "--batch", batch + 1).returncode == 3


def test_the_planner_finds_a_plan_where_halving_gives_up():
    flags = ["--batch", "2", "--seq", "64", "--steps", "1", "--device", "cpu"]
    budget = run("batch_fitting", *flags, "--budget", "1MiB").stderr.split()[-1]
    whole, planned = report("batch_fitting", *flags, "--budget", budget)["runs"]
    assert "peak_device_bytes" not in whole
    assert planned["peak_device_bytes"] == int(budget)


def test_a_refusal_names_no_flag_that_the_lesson_lacks():
    refused = run("batch_fitting", "--seq", "32", "--budget", "1MiB", "--dry-run")
    assert refused.returncode == 3
    assert "--offload-dir" not in refused.stderr


def test_a_dry_run_and_a_measured_one_pass_each_other(gate, dry):
    measured = report("finetune", *FINETUNE)
    for pair in ((dry, measured), (measured, dry)):
        result = gate(*pair)
        assert (result.returncode, result.stderr) == (0, "")
        assert "is still" in result.stdout


def test_growth_fails_with_its_kind_and_its_tensors(gate, dry):
    plain = report("finetune", *FINETUNE, "--kernels", "plain")
    result = gate(dry, plain)
    assert result.returncode == 1
    assert re.search(r"Kinds that grew:\n.* activations\n", result.stderr)
    assert "h.*.attn.probabilities" in result.stderr
    assert "optimizer" not in result.stderr
    assert gate(plain, dry).returncode == 0


@pytest.mark.parametrize("memory", ["device", "host"])
def test_one_byte_fails_unless_it_is_tolerated(gate, dry, memory):
    key = f"predicted_{memory}_bytes"
    grown = with_run(dry, **{key: dry["runs"][0][key] + 1})
    result = gate(dry, grown, "--json", "-")
    assert (result.returncode, json.loads(result.stdout)["gate"]) == (1, "failed")
    assert f"{memory} peak grew by 1 B" in result.stderr
    assert gate(dry, grown, "--tolerance", "1").returncode == 0


def test_a_run_that_is_gone_fails_and_a_new_one_passes(gate, dry):
    both = dry | {"runs": with_run(dry, name="other")["runs"] + dry["runs"]}
    assert gate(dry, both).returncode == 0
    result = gate(both, dry)
    assert (result.returncode, "other: " in result.stderr) == (1, True)


def test_todays_report_can_come_through_a_pipe(dry):
    flags = ["--baseline", ROOT / "docs" / "reports" / "plan_lean.json", "--current", "-"]
    assert run("batch_fitting", *flags, input=json.dumps(dry)).returncode == 0
    assert run("batch_fitting", *flags, input="").returncode == 2


def test_a_rewritten_or_very_long_report_reads_the_same(gate, dry):
    text = json.dumps(dry, indent="\t", sort_keys=True)
    for current in (
        b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
        json.loads(text, parse_int=float),
        with_run(dry, losses=[0] * 1_100_000),
    ):
        assert gate(dry, current).stdout == gate(dry, dry).stdout != ""


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda _: b"", "ends too soon"),
        (lambda good: json.dumps(good).encode()[:-9], "ends too soon"),
        (lambda good: json.dumps(good).encode("utf-16"), "UTF-16"),
        (lambda _: b"Model:  tiny", "not valid JSON"),
        (lambda _: b"[" * 100_000, "levels deep"),
        (lambda _: b'{"schema": 1e999}', "too large"),
        (lambda _: [], "not a JSON object"),
        (lambda good: good | {"schema": 2}, "newer"),
        (lambda good: good | {"runs": []}, "at least one run"),
        (lambda good: good | {"runs": [3]}, '"name"'),
        (lambda good: good | {"runs": [{"name": "a"}]}, "device_bytes"),
        (lambda good: good | {"runs": good["runs"] * 2}, "two runs"),
        (lambda good: with_run(good, peak_by_name={}), "peak_device_bytes"),
        (lambda good: with_run(good, predicted_device_bytes=-1), "-1"),
        (lambda good: with_run(good, predicted_device_bytes="12"), '"12"'),
        (lambda good: with_run(good, predicted_device_bytes=2**63), str(2**63)),
        (lambda good: with_run(good, predicted_by_name={"logits": None}), "logits"),
    ],
)
def test_a_bad_report_exits_2_and_is_named(gate, dry, change, named):
    result = gate(dry, change(dry))
    assert result.returncode == 2
    assert "new.json" in result.stderr
    assert named in result.stderr


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--current missing.json", "missing.json"),
        ("--current .", "folder"),
        ("--json old.json", "overwrite"),
        ("--budget 1GiB", "--budget"),
        ("--card 8GiB", "--card"),
        ("--timeline step.html", "--timeline"),
    ],
)
def test_a_misused_gate_exits_2(gate, dry, tmp_path, flags, named):
    result = gate(dry, dry, *flags.split())
    assert (result.returncode, named in result.stderr) == (2, True)
    assert json.loads((tmp_path / "old.json").read_text()) == dry


def test_the_gate_needs_two_reports_of_one_sample(gate, dry):
    assert "Give both" in run("batch_fitting", "--baseline", "old.json").stderr
    result = gate(dry, dry | {"sample": "offloading"})
    assert (result.returncode, "offloading" in result.stderr) == (2, True)
