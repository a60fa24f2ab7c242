"""./run, in a small checkout whose one sample is a script, with stand-ins for apt and pip."""

import json
import os
import shutil
import signal
import subprocess

import pytest

from tests.support.scripts import write_script
from tools.project import ROOT

WHOLE_MODEL = ("config.json", "tokenizer.json", "model.safetensors")
CMAKE_LISTS = """
cmake_minimum_required(VERSION 3.25)
project(Small NONE)
file(GLOB scripts CONFIGURE_DEPENDS *.sh)
option(HEADROOM_CUDA "Off, or a machine with a GPU would get advice" OFF)
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
add_custom_command(OUTPUT copied DEPENDS sample.sh VERBATIM
                   COMMAND cp "${PROJECT_SOURCE_DIR}/sample.sh" bin/headroom-a-lesson
                   COMMAND touch copied)
add_custom_target(headroom-a-lesson DEPENDS copied)
add_custom_target(fuzzers)
add_custom_target(programs)
"""
SAMPLE = """
[ "$1" != --wait ] || { trap 'exit 0' INT; echo $$; while :; do sleep 0.05; done; }
printf '%s\\n' "$PWD" "$@"
exit "${STATUS:-0}"
"""
# Every package is installed, but for those in the file `missing`.
DPKG_QUERY = """
shift 2
for name; do grep -qsx -- "$name" "$STATE/missing" || echo "installed $name "; done
"""
APT_GET = """
echo "apt-get $*" | tee -a "$STATE/calls"
case $* in *install*) rm "$STATE/missing" ;; esac
"""
PYTHON = """
echo "python $*" >>"$STATE/calls"
case $* in
  *pip*) exit "${PIP_STATUS:-0}" ;;
  *savings*) exit "${LESSONS_STATUS:-0}" ;;
  *) exit "${PYTHON_STATUS:-0}" ;;
esac
"""


class Checkout:
    def __init__(self, state):
        self.state = state
        self.root = state / "my 检出"
        for folder in ("tools/requirements", "tools/download_model"):
            shutil.copytree(ROOT / folder, self.root / folder)
        for path in (ROOT / "run", ROOT / "CMakePresets.json", *ROOT.glob("tools/*.sh")):
            shutil.copy(path, self.root / path.relative_to(ROOT))
        for name in ("a_lesson", "common"):
            (self.root / "samples" / name).mkdir(parents=True)
        (self.root / "CMakeLists.txt").write_text(CMAKE_LISTS)
        write_script(self.root / "sample.sh", SAMPLE)
        write_script(self.root / "build/venv/bin/python", PYTHON)
        (self.root / "build/venv/whole").touch()
        write_script(state / "bin/dpkg-query", DPKG_QUERY)
        write_script(state / "bin/apt-get", APT_GET)
        write_script(state / "bin/dpkg", "")
        write_script(state / "bin/sudo", 'shift; exec "$@"')

    def start(self, *arguments, **settings):
        environment = {
            "PATH": f"{self.state}/bin:{os.environ['PATH']}",
            "STATE": str(self.state),
            "HOME": str(self.state),
        }
        return subprocess.Popen(
            [self.root / "run", *arguments],
            cwd=self.state,
            env=environment | settings,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, *arguments, **settings):
        process = self.start(*arguments, **settings)
        stdout, stderr = process.communicate(timeout=120)
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def calls(self):
        path = self.state / "calls"
        return path.read_text() if path.exists() else ""

    def cache(self, *names, listed=WHOLE_MODEL):
        folder = self.state / ".cache/huggingface/hub/models--some--model"
        write_script(folder / "refs/main", "")
        (folder / "refs/main").write_text("commit")
        for name in names:
            write_script(folder / "snapshots/commit" / name, "")
        if listed:
            write_script(folder / "trees/commit.json", json.dumps({"files": dict.fromkeys(listed)}))


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path.resolve())


@pytest.mark.parametrize(
    "arguments", [["nothing"], ["common"], [".."], [""], ["test", "-x"], ["translate"]]
)
def test_an_unknown_command_exits_2_with_the_usage(checkout, arguments):
    result = checkout.run(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert "Usage:" in result.stderr
    assert "a_lesson" in result.stderr


def test_a_sample_gets_the_users_folder_and_flags_and_gives_its_status(checkout):
    result = checkout.run("a_lesson", "--text", "my *.txt", "", STATUS="3")
    assert (result.returncode, result.stdout) == (3, f"{checkout.state}\n--text\nmy *.txt\n\n")


def test_an_up_to_date_sample_starts_quietly_without_apt_or_python(checkout):
    checkout.run("a_lesson")
    result = checkout.run("a-lesson")
    assert (result.returncode, result.stderr, checkout.calls()) == (0, "", "")


@pytest.mark.parametrize(("status", "builds_site"), [(0, True), (1, True), (130, False)])
def test_a_lesson_that_fails_does_not_stop_the_site_but_ctrl_c_does(checkout, status, builds_site):
    assert checkout.run(LESSONS_STATUS=str(status)).returncode == status
    assert ("tools.site build" in checkout.calls()) == builds_site


def test_ctrl_c_reaches_the_sample(checkout):
    with checkout.start("a_lesson", "--wait") as process:
        sample_id = int(process.stdout.readline())
        os.kill(sample_id, signal.SIGINT)
        assert sample_id == process.pid
        assert process.wait(timeout=60) == 0


def test_only_missing_packages_that_the_command_needs_are_installed(checkout):
    (checkout.state / "missing").write_text("libfmt-dev\ndoxygen\npython3-venv\n")
    result = checkout.run("a_lesson")
    assert result.stdout == f"{checkout.state}\n"
    assert result.stderr.splitlines()[0].endswith(": libfmt-dev")
    assert checkout.calls().endswith("--no-install-recommends libfmt-dev\n")


def test_only_a_sample_that_links_rocksdb_installs_it(checkout):
    (checkout.state / "missing").write_text("librocksdb-dev\n")
    for command in ("a_lesson", "docs"):
        assert checkout.run(command).returncode == 0
    assert "apt-get" not in checkout.calls()
    (checkout.root / "samples/a_lesson/CMakeLists.txt").write_text("RocksDB::RocksDB")
    assert checkout.run("a-lesson").returncode == 0
    assert checkout.calls().endswith("--no-install-recommends librocksdb-dev\n")


def test_building_every_program_installs_rocksdb(checkout):
    (checkout.state / "missing").write_text("librocksdb-dev\n")
    checkout.run("build")
    assert checkout.calls().endswith("--no-install-recommends librocksdb-dev\n")


def test_fuzzing_installs_clang_with_its_runtime(checkout):
    (checkout.state / "missing").write_text("clang-19\nlibclang-rt-19-dev\nlibrocksdb-dev\n")
    write_script(checkout.state / "bin/apt-cache", 'case $2 in *-19*) echo "Candidate: 1" ;; esac')
    write_script(checkout.state / "bin/clang++-19", "")
    assert checkout.run("fuzz", "--seconds", "5", "npy").returncode == 0
    calls = checkout.calls()
    assert "--no-install-recommends clang-19 libclang-rt-19-dev\n" in calls
    assert "requirements/chat.txt\n" in calls
    assert calls.endswith(" --seconds 5 npy\n")
    assert (checkout.root / "build/bootstrap/tools/clang++").resolve().name == "clang++-19"


def test_docs_need_no_compiler(checkout):
    (checkout.state / "missing").write_text("g++\ncmake\n")
    assert checkout.run("docs", "--serve").returncode == 0
    assert "apt-get" not in checkout.calls()
    assert checkout.calls().endswith("-m tools.site build --serve\n")
    assert not (checkout.root / "build/CMakeCache.txt").exists()


def test_a_moved_checkout_still_builds(checkout):
    checkout.run("a_lesson")
    checkout.root = checkout.root.rename(checkout.state / "elsewhere")
    assert checkout.run("a_lesson").returncode == 0


def test_a_failed_build_does_not_run_the_old_program(checkout):
    checkout.run("a_lesson")
    (checkout.root / "sample.sh").unlink()
    result = checkout.run("a_lesson")
    assert (result.returncode, result.stdout) == (1, "")


def test_pip_runs_again_only_after_a_failure_or_a_new_pin(checkout):
    def pip_runs(**settings):
        checkout.run("a_lesson", "--model", "some/model", **settings)
        return checkout.calls().count("-m pip install")

    assert [pip_runs(PIP_STATUS="1"), pip_runs(), pip_runs()] == [1, 2, 2]
    (checkout.root / "tools/requirements/download.txt").write_text("another==1\n")
    assert pip_runs() == 3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_jinja_is_installed_for_chats_alone_and_the_sample_is_told(checkout, encoding):
    write_script(checkout.root / "sample.sh", 'echo "$HEADROOM_PYTHON"')
    (checkout.state / "book").write_text("No messages here.", encoding=encoding)
    (checkout.state / "chats").write_text('{"messages": []}', encoding=encoding)
    checkout.cache("config.json")
    dry_run = ["a_lesson", "--model", "some/model", "--dry-run", "--text"]
    assert (checkout.run(*dry_run, "book").stdout, checkout.calls()) == ("\n", "")
    result = checkout.run(*dry_run, "book", "--eval=chats")
    assert result.stdout == f"{checkout.root}/build/venv/bin/python\n"
    assert "requirements/chat.txt" in checkout.calls()
    assert "tools.download_model" in checkout.calls()


@pytest.mark.parametrize(
    ("cached", "flags", "downloads"),
    [
        ([], ["--model", "some/model"], True),
        ([], ["--model=some/model", "--dry-run"], True),
        ([], ["--model", "some/model", "--help"], False),
        ([], ["--model", "bin"], False),
        ([], ["--model", "./no/folder"], False),
        (["config.json"], ["--model", "some/model", "--dry-run"], False),
        (["config.json"], ["--model", "some/model", "--dry-run", "--prompt", "Hi"], True),
        (["config.json", "tokenizer.json"], ["--model", "some/model"], True),
        (WHOLE_MODEL, ["--model=some/model"], False),
    ],
)
def test_python_runs_only_for_a_model_with_files_to_fetch(checkout, cached, flags, downloads):
    checkout.cache(*cached)
    result = checkout.run("a_lesson", *flags, PYTHON_STATUS="2")
    assert ("tools.download_model" in checkout.calls()) == downloads
    assert result.returncode == (2 if downloads else 0)


@pytest.mark.parametrize("listed", [(), (*WHOLE_MODEL, "chat_template.jinja")])
def test_python_runs_for_a_model_that_may_lack_a_small_file(checkout, listed):
    checkout.cache(*WHOLE_MODEL, listed=listed)
    checkout.run("a_lesson", "--model", "some/model")
    assert "tools.download_model" in checkout.calls()


@pytest.mark.parametrize("name", ["HF_HUB_CACHE", "HF_HOME", "XDG_CACHE_HOME"])
def test_a_cache_variable_that_needs_reading_is_left_to_python(checkout, name):
    checkout.cache(*WHOLE_MODEL)
    below = {"HF_HUB_CACHE": "/huggingface/hub", "HF_HOME": "/huggingface"}.get(name, "")
    for literal in ("~", "$HOME"):  # Folders of these very names must not mislead it.
        (checkout.state / literal).symlink_to(".cache")
    for count, value in enumerate(["", f"~{below}", f"$HOME{below}"], 1):
        checkout.run("a_lesson", "--model", "some/model", **{name: value})
        assert checkout.calls().count("tools.download_model") == count
