"""What ./run says about a GPU that it cannot use, with scripts in place of nvidia-smi and nvcc."""

import os
import shutil
import subprocess

import pytest

from tests.support.scripts import write_script
from tools.project import ROOT

NVIDIA_SMI = """
case $CARD in [0-9]*) ;; *) echo "$CARD"; exit 9 ;; esac
case $CARD$* in
  4*compute_cap*) echo 'Field "compute_cap" is not a valid field to query.'; exit 2 ;;
  *gpu=compute_cap*) echo "$CARD" | cut -d, -f2 ;;
  *) echo "$CARD" ;;
esac
"""
# As CUDA 12 on glibc 2.41, it compiles nothing unless its own headers are system headers.
NVCC = """
case $* in
  *--version*) echo "Cuda compilation tools, release {release}, V{release}.1" ;;
  *--list-gpu-code*) echo sm_75 sm_86 ;;
  *-isystem*/include*-ccbin*) [ -z "$COMPLAINT" ] || {{ echo "$COMPLAINT"; exit 1; }} ;;
  *-ccbin*) echo 'mathcalls.h(79): error: exception specification is incompatible'; exit 1 ;;
esac
"""
CMAKE_LISTS = f"""
cmake_minimum_required(VERSION 3.25)
project(Small CXX)
include("{ROOT}/cmake/cuda.cmake")
add_custom_target(programs)
"""
RECENT = "580.65.06, 8.6, RTX 3060"


def install_toolkit(folder, release):
    write_script(folder / "bin/nvcc", NVCC.format(release=release))
    for name in ("cuda_runtime.h", "cublas_v2.h"):
        write_script(folder / "include" / name, "")
    for name in ("libcudart.so", "libcudart_static.a", "libcublas.so", "libcublasLt.so"):
        write_script(folder / "lib64" / name, "")


def bash(folder, script, **settings):
    write_script(folder / "path/nvidia-smi", NVIDIA_SMI)
    path = f"{folder}/path:{folder}/toolkit/bin:{os.environ['PATH']}"
    result = subprocess.run(
        ["bash", "-c", f'set -euo pipefail; root=$PWD; source "$root/tools/setup.sh"; {script}'],
        cwd=folder,
        env={"PATH": path} | settings,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
    return result.stderr


@pytest.fixture
def checkout(tmp_path):
    (tmp_path / "tools").symlink_to(ROOT / "tools")
    shutil.copy(ROOT / "CMakePresets.json", tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(CMAKE_LISTS)
    return tmp_path.resolve()


def advice(checkout, card, release, system="ubuntu", cache="", changes=":"):
    """Returns the advice where the build has found that toolkit, and apt offers every package."""
    if release:
        install_toolkit(checkout / "toolkit", release)
        cache += f"CUDAToolkit_NVCC_EXECUTABLE:FILEPATH={checkout}/toolkit/bin/nvcc\n"
    (checkout / "CMakeCache.txt").write_text(cache)
    (checkout / "configure.log").touch()
    machine = f"system_kind() {{ echo {system}; }}; has_apt() {{ :; }}; is_offered() {{ :; }}"
    return bash(checkout, f"{machine}; {changes}; advise_on_cuda .", CARD=card)


@pytest.mark.parametrize(
    ("card", "release", "cause", "fix"),
    [
        (RECENT, None, "no CUDA Toolkit for the RTX 3060", "/usr/local/cuda-13.0/bin"),
        ("550.1, 8.6, RTX 3060", None, "no CUDA Toolkit", "/usr/local/cuda-12.8/bin"),
        (RECENT, "11.5", "is of CUDA 11", "/usr/local/cuda-13.0/bin"),
        ("580.1, 7.0, V100", "13.0", "cannot compile for the V100", "/usr/local/cuda-12.8/bin"),
        ("570.1, 8.6, RTX 3060", "13.0", "driver 570 is too old for CUDA 13", "cuda-12.8"),
        ("470.1, T4", "12.4", "driver 470 is too old", "sudo ubuntu-drivers install"),
        ("525.1, 3.7, K80", "12.4", "older than any card", ""),
        ("NVML: Driver/library version mismatch", "12.4", "nvidia-smi fails", "Restart"),
    ],
)
def test_an_unusable_gpu_gets_its_cause_and_fix(checkout, card, release, cause, fix):
    first, _, rest = advice(checkout, card, release).partition("\n")
    assert cause in first
    assert fix in rest


@pytest.mark.parametrize(
    ("system", "fix"),
    [("wsl", "In Windows"), ("container", "On the host"), ("debian", "nvidia-driver")],
)
def test_the_drivers_fix_suits_the_system(checkout, system, fix):
    text = advice(checkout, "520.1, 8.6, RTX 3060", "12.4", system)
    assert fix in text
    assert ("sudo" in text) == (system == "debian")


@pytest.mark.parametrize(
    ("debian", "package"),
    [("12", "cuda-toolkit-12-8"), ("13", "nvidia-cuda-toolkit"), ("", "nvidia-cuda-toolkit")],
)
def test_debian_gets_a_toolkit_that_can_be_installed_there(checkout, debian, package):
    changes = f"is_offered() {{ false; }}; system_release() {{ echo {debian}; }}"
    text = advice(checkout, "550.163.01, 8.6, RTX 3060", None, "debian", changes=changes)
    assert f"sudo apt-get install {package}\n" in text


@pytest.mark.parametrize(("card", "release"), [(RECENT, "13.0"), ("525.6, 7.0, V100", "12.9")])
def test_a_usable_gpu_gets_no_advice(checkout, card, release):
    assert advice(checkout, card, release) == ""


def test_turning_cuda_off_ends_the_advice(checkout):
    assert advice(checkout, RECENT, None, cache="HEADROOM_CUDA:BOOL=OFF\n") == ""


def test_a_toolkit_that_appears_later_is_used_and_then_nothing_is_said(checkout):
    install_toolkit(checkout / "toolkit", "11.5")
    assert "is of CUDA 11" in bash(checkout, "build default programs", CARD=RECENT)
    install_toolkit(checkout / "newer", "12.8")
    script = "PATH=$PWD/newer/bin:$PATH; build default programs"
    text = bash(checkout, script, CARD=RECENT)
    assert "for sm_86, with CUDA Toolkit 12.8" in text
    assert "only the CPU" not in text
    assert bash(checkout, script, CARD=RECENT) == ""


def test_a_refused_host_compiler_names_the_one_to_install(checkout):
    install_toolkit(checkout / "toolkit", "12.0")
    complaint = "#error -- unsupported GNU version! gcc versions later than 12 are not supported!"
    text = bash(checkout, "build default programs", CARD=RECENT, COMPLAINT=complaint)
    assert "Install g++ 12 beside the present one" in text
