"""gpu-check's verdicts and its bundle, with scripts in place of the programs and NVIDIA's tools."""

import json
import re
import shutil
import subprocess
import tarfile

import pytest

from tests.support.scripts import write_script
from tools.project import ROOT


def run_of(median):
    return {"runs": [{"peak_device_bytes": 3 << 20, "step_seconds": [9, 9, 0.05, 2e-3, median]}]}


RUN = run_of(0.01)
PROGRAMS = {
    "bin/gpu_check": """
        [ "$1" != "$FAIL" ] || { echo "the $1 went wrong"; exit 1; }
        case $1 in card) echo "${CARD:-Mock A1}" ;; *) echo "the $1 are fine" ;; esac""",
    "bin/core_test": """
        [ "$HEADROOM_TEST_DEVICE" = cuda ] && [ -f "$HEADROOM_SOURCE_DIR/BUILD" ] || exit 1
        [ "$FAIL" = no-tests ] || echo '[       OK ] A.B (1 ms)'
        printf '[  SKIPPED ] A.C (0 ms)\\n[  SKIPPED ] 1 test, listed below:\\n[  SKIPPED ] A.C\\n'
        [ "$FAIL" != tests ]""",
    "bin/headroom-a-lesson": '[ "$*" = "--device cuda" ] && [ "$FAIL" != samples ]',
    "bin/headroom-finetune": f"""
        case $FAIL:$CUDA_INJECTION64_PATH:$* in
        gpt2::*small* | lora::*1b* | streaming::*8b*) exit 1 ;;
        full::*8b*) exit 3 ;;
        profile:*.so:*) ;;
        *.so:*) echo 'kernel: 1.50 ms 7 calls  Gelu<float>' ;;
        *) echo '{json.dumps(RUN, indent=2)}' ;; esac""",
    "bin/libkernel_times.so": "",
    "path/nvidia-smi": "echo 'Other B2, 580.1, 8 MiB'; echo 'Mock A1, 580.1, 16 MiB'",
    "path/compute-sanitizer": """
        [ "$FAIL" != sandbox ] || { echo '=== Error: Device not supported.'; exit 1; }
        [ "$2" != "$FAIL" ] || { echo '=== ERROR SUMMARY: 1 error'; exit "$4"; }
        shift 4; exec "$@" """,
    "path/python3": f"""
        case $FAIL:$* in
        slow:*torch_peer*) echo '{json.dumps(run_of(0.0099))}' ;;
        broken:*torch_peer*) exit 1 ;;
        large:*torch_peer*) echo torch.OutOfMemoryError; exit 1 ;;
        *torch_peer*) echo '{json.dumps(run_of(0.02))}' ;;
        *) [ "$FAIL" != no-torch ] ;; esac""",
}
PARTS = ["values", "ledger", "gpt2", "lora", "streaming", "tests", "samples", "memcheck"]
PARTS += ["racecheck", "profile"]
ALL_PASSED = dict.fromkeys(PARTS, "passed")


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "my 检查"
    for name, text in PROGRAMS.items():
        write_script(folder / name, f"{text}\n")
    (folder / "BUILD").write_text("commit abc\n")
    shutil.copy(ROOT / "tools/gpu_check/gpu-check.sh", folder)
    return folder


def check(folder, *arguments, **settings):
    result = subprocess.run(
        [folder / "gpu-check.sh", *arguments],
        cwd=folder,
        env={"PATH": f"{folder}/path:/usr/bin:/bin"} | settings,
        capture_output=True,
        text=True,
        timeout=120,
    )
    path = folder / "gpu-check-report.txt"
    return result, path.read_text() if path.exists() else None


def verdicts(report):
    return dict(re.findall(r"^(\w+) +(passed|failed|skipped) ", report, re.MULTILINE))


def test_the_report_names_the_card_and_gives_every_part(folder):
    result, report = check(folder)
    assert (result.returncode, verdicts(report)) == (0, ALL_PASSED)
    assert "Card:    Mock A1\nDriver:  580.1, 16 MiB\n" in report
    assert "1 passed and 1 skipped" in report
    assert report.count("0.50 x PyTorch: 10.0 ms and 3 MiB, against 20.0 ms and 3 MiB") == 2
    assert "102400 tokens a second" in report
    assert "--seq 256:\n 1.50 ms 7 calls  Gelu<float>" in report
    assert "10 passed, 0 failed and 0 skipped" in report


@pytest.mark.parametrize("cause", ["slow", "broken"])
def test_a_step_that_does_not_match_pytorchs_fails(folder, cause):
    result, report = check(folder, FAIL=cause)
    assert result.returncode == 1
    assert verdicts(report) == ALL_PASSED | {"gpt2": "failed", "lora": "failed"}


@pytest.mark.parametrize("part", PARTS)
def test_a_failed_part_fails_the_check_and_the_rest_still_run(folder, part):
    result, report = check(folder, FAIL=part)
    failed = [part, "memcheck", "racecheck"] if part == "values" else [part]
    assert (result.returncode, verdicts(report)) == (
        1,
        ALL_PASSED | dict.fromkeys(failed, "failed"),
    )


def test_a_run_of_no_tests_is_no_pass(folder):
    assert verdicts(check(folder, FAIL="no-tests")[1])["tests"] == "failed"


@pytest.mark.parametrize(
    ("cause", "part", "reason"),
    [
        ("no-torch", "gpt2", "10.0 ms.*no python3 has torch"),
        ("large", "lora", "PyTorch ran out of memory"),
        ("full", "streaming", "too little memory"),
        ("sandbox", "memcheck", "does not support"),
    ],
)
def test_a_part_that_cannot_run_is_skipped_with_the_reason(folder, cause, part, reason):
    result, report = check(folder, FAIL=cause)
    assert result.returncode == 0
    assert re.search(f"^{part} +skipped .*{reason}", report, re.MULTILINE)


def test_with_no_gpu_it_exits_2_and_writes_no_report(folder):
    result, report = check(folder, FAIL="card")
    assert (result.returncode, report) == (2, None)
    assert "no usable GPU" in result.stderr
    assert "the card went wrong" in result.stderr


def test_a_device_that_the_driver_does_not_list_gets_no_report(folder):
    result, report = check(folder, CARD="Stand-in")
    assert (result.returncode, report) == (2, None)
    assert "not known to be hardware" in result.stderr


@pytest.mark.parametrize("path", ["no/folder/report.txt", "bin"])
def test_a_report_that_cannot_be_written_is_refused_before_the_work(folder, path):
    result, _ = check(folder, path)
    assert (result.returncode, result.stdout) == (2, "")
    assert f"cannot write the report to {path}" in result.stderr


def test_a_bundle_brings_its_libraries_and_runs_elsewhere(tmp_path):
    build = tmp_path / "my build"
    build.mkdir()
    (build / "own.cpp").write_text('const char* card() { return "a card from a library"; }')
    (build / "main.cpp").write_text(
        "#include <iostream>\nconst char* card();\nint main() { std::cout << card() << '\\n'; }"
    )
    (build / "gpu_check_programs.txt").write_text(f"{build}/gpu_check\n")
    (build / "configure.log").write_text("-- Building for the CPU and for sm_75, with CUDA 13\n")
    script = """set -euo pipefail; root=$1
        g++ -shared -fPIC -o libown.so own.cpp
        g++ -o gpu_check main.cpp -L. -lown "-Wl,-rpath,$PWD"
        source "$root/tools/setup.sh"; source "$root/tools/gpu_check/prepare.sh"
        pack_bundle "$PWD" ../bundle.tar.xz"""
    subprocess.run(["bash", "-c", script, "-", ROOT], cwd=build, check=True)
    shutil.rmtree(build)

    with tarfile.open(tmp_path / "bundle.tar.xz") as archive:
        names = [member.name.partition("/")[2] for member in archive if member.isfile()]
    assert {"lib/libown.so", "lib/system/libc.so.6", "tests/peer/torch_peer.py"} <= set(names)
    assert any(name.startswith("tests/fixtures/") for name in names)
    subprocess.run(["tar", "-xf", "bundle.tar.xz"], cwd=tmp_path, check=True)
    result, _ = check(tmp_path / "headroom-gpu-check")
    assert "nvidia-smi does not list 'a card from a library'" in result.stderr
