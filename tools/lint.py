"""./run lint: runs every linter, on the given files or on the whole checkout."""

import argparse
import json
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.project import BUILD, ROOT

SOURCES = [ROOT / name for name in ("run", ".ci", "docs", "examples", "samples", "tests", "tools")]
SHELL_SCRIPTS = {ROOT / "run", ROOT / ".ci" / "run"}
CPP_SUFFIXES = {".cpp", ".hpp", ".cu", ".cuh"}
SITE_SUFFIXES = {".md", ".svg", ".po"}
PYTHON = [sys.executable, "-m"]
# These choose the machine code, and Clang refuses some of g++'s. -fopenmp changes what is parsed.
CODE_GENERATION_FLAG = re.compile(r"-f(?!openmp).*")

Command = Sequence[str | Path]


def files_under(paths: Sequence[Path]) -> list[Path]:
    """Returns the files that `paths` name, and those in the folders that they name."""
    found = {file for path in paths for file in (path, *path.rglob("*")) if file.is_file()}
    return sorted(found)


def clang_tidy() -> str:
    """Returns the newest clang-tidy that the checks have been chosen for."""
    names = (f"clang-tidy-{version}" for version in range(22, 13, -1))
    return next(filter(shutil.which, names), "clang-tidy")


def database_for_clang() -> Path:
    """Returns a folder with the build's commands, less the flags that a linter has no use for."""
    database = json.loads((BUILD / "compile_commands.json").read_text(encoding="utf-8"))
    for entry in database:
        words = shlex.split(entry.pop("command"))
        entry["arguments"] = [word for word in words if not CODE_GENERATION_FLAG.fullmatch(word)]
    copy = BUILD / "lint" / "compile_commands.json"
    copy.parent.mkdir(exist_ok=True)
    copy.write_text(json.dumps(database), encoding="utf-8")
    return copy.parent


def first_includer(header: Path, sources: set[Path]) -> set[Path]:
    """Returns one of the sources that include the header, or none."""
    include = f'{header.parent.name}/{header.name}"'
    for source in sorted(sources):
        if source.exists() and include in source.read_text(encoding="utf-8"):
            return {source}
    return set()


def translation_units(files: Sequence[Path], *, everything: bool) -> list[Path]:
    """Returns what clang-tidy must parse to see `files`.

    A header is seen through the sources that include it. Kernels are templates or inline code
    whose only such source is generated, as <header>_cpu.cpp in the build folder.
    """
    database = json.loads((BUILD / "compile_commands.json").read_text(encoding="utf-8"))
    compiled = {Path(entry["file"]) for entry in database if entry["file"].endswith(".cpp")}
    units = {file for file in files if file.suffix == ".cpp"}
    if everything:
        return sorted(units | compiled)
    for header in (file for file in files if file.suffix == ".hpp"):
        generated = {unit for unit in compiled if unit.name == f"{header.stem}_cpu.cpp"}
        own = {header.with_suffix(".cpp")} & compiled
        units |= generated or own or first_includer(header, compiled) or {header}
    return sorted(units)


def checks(files: Sequence[Path], *, everything: bool) -> list[tuple[str, Command]]:
    """Returns the name and the command of each check that applies to `files`."""
    cpp = [file for file in files if file.suffix in CPP_SUFFIXES]
    shell = [file for file in files if file.suffix == ".sh" or file in SHELL_SCRIPTS]
    python = [file for file in files if file.suffix == ".py"]
    typed = [file for file in python if not file.is_relative_to(ROOT / "tests")]
    linters: list[tuple[str, Command, list[Path]]] = [
        ("clang-format", ["clang-format-19", "--dry-run", "--Werror"], cpp),
        ("shellcheck", ["shellcheck", "--external-sources"], shell),
        ("ruff check", [*PYTHON, "ruff", "check"], python),
        ("ruff format", [*PYTHON, "ruff", "format", "--diff"], python),
        ("mypy", [*PYTHON, "mypy"], typed),
    ]
    found: list[tuple[str, Command]] = [
        (name, [*command, *inputs]) for name, command, inputs in linters if inputs
    ]
    site = [file for file in files if file.suffix in SITE_SUFFIXES]
    if everything or site:
        found.append(("site", [*PYTHON, "tools.site", "lint", *([] if everything else site)]))
    if not cpp:
        return found
    # The flags in the database are g++'s, and warnings are left to it.
    tidy: Command = [clang_tidy(), "--quiet", "-p", database_for_clang(), "--extra-arg=-w"]
    units = translation_units(files, everything=everything)
    return found + [("clang-tidy", [*tidy, unit]) for unit in units]


def passes(name: str, command: Command) -> bool:
    """Runs one check, and prints its output only if it fails."""
    try:
        result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    except FileNotFoundError:
        print(f"{name}: {command[0]} is not installed", flush=True)
        return False
    if result.returncode != 0:
        print(f"{name}:\n{result.stdout}{result.stderr}", flush=True)
    return result.returncode == 0


def main() -> int:
    """Returns 0 if every check passes, and 1 otherwise."""
    parser = argparse.ArgumentParser(prog="./run lint", description=__doc__)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("paths", nargs="*", type=Path, metavar="FILE")
    arguments = parser.parse_args()
    for path in arguments.paths:
        if not path.exists():
            parser.error(f"there is no file {path}")

    files = files_under([path.resolve() for path in arguments.paths] or SOURCES)
    to_run = checks(files, everything=not arguments.paths)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = list(pool.map(lambda check: passes(*check), to_run))
    failed = sorted({name for (name, _), ok in zip(to_run, results, strict=True) if not ok})
    print(f"lint: {', '.join(failed)} failed" if failed else f"lint: {len(to_run)} checks passed")
    return 1 if failed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
