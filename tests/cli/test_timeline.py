"""--timeline, short of a browser. tests/site/test_timeline_page.py opens its page."""

import pytest

from tests.support.faults import file_size_limit
from tests.support.programs import TEXT, finetune, run

QUICK = ["--batch", "3", "--seq", "16", "--steps", "2"]


def test_a_dry_run_predicts_the_timeline_and_the_flag_changes_no_result(tmp_path):
    flags = [*QUICK, "--micro-batch", "2", "--checkpointing", "block"]
    drawn = finetune(*flags, "--timeline", tmp_path / "real.html")
    dry = finetune(*flags, "--timeline", tmp_path / "dry.html", "--dry-run")
    assert drawn["timeline"] == dry["timeline"]
    undrawn = finetune(*flags)
    assert "timeline" not in undrawn
    for key in ("weights_digest", "peak_by_name", "peak_host_bytes"):
        assert drawn[key] == undrawn[key]


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--timeline run.txt", ".html"),
        ("--timeline no/folder/run.html", "no/folder"),
        ("--timeline folder.html", "folder"),
        ("--timeline run.html --json ./run.html", "--json"),
        ("--timeline book.html --text book.html", "overwrite"),
        ("--timeline run.html --steps 0", "--steps"),
        ("--timeline run.html --batch 257", "256"),
    ],
)
def test_a_bad_timeline_is_refused_before_any_work(tmp_path, flags, named):
    (tmp_path / "folder.html").mkdir()
    (tmp_path / "book.html").write_text(TEXT.read_text())
    result = run("finetune", *flags.split(), cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert "--timeline" in result.stderr
    assert named in result.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["book.html", "folder.html"]
    assert (tmp_path / "book.html").read_text() == TEXT.read_text()


def test_a_failed_write_keeps_the_earlier_page(tmp_path):
    file = tmp_path / "run.html"
    file.write_text("earlier")

    result = run("finetune", *QUICK, "--timeline", file, preexec_fn=file_size_limit(1000))
    assert result.returncode == 1
    assert "run.html" in result.stderr
    assert list(tmp_path.iterdir()) == [file]
    assert file.read_text() == "earlier"
