"""The compile commands that ./run lint gives to clang-tidy."""

import json

from tools import lint


def test_any_flag_of_code_generation_is_left_out_and_all_else_stays(monkeypatch, tmp_path):
    command = r'g++ -DNAME=\"a\" -fno-thread-jumps -fipa-pta -fopenmp -c "my -folder/a.cpp"'
    (tmp_path / "compile_commands.json").write_text(json.dumps([{"command": command}]))
    monkeypatch.setattr(lint, "BUILD", tmp_path)
    (entry,) = json.loads((lint.database_for_clang() / "compile_commands.json").read_text())
    assert entry == {"arguments": ["g++", '-DNAME="a"', "-fopenmp", "-c", "my -folder/a.cpp"]}
