"""Finds the real models that `./run test --long` downloads."""

import os
from pathlib import Path

import pytest


def real_model(name):
    """The folder of distilgpt2, gpt2 or smollm2. The test is skipped if it is not downloaded."""
    variable = f"HEADROOM_{name.upper()}_FOLDER"
    if variable not in os.environ:
        pytest.skip(f"needs the real {name}: set {variable}, or use ./run test --long")
    return Path(os.environ[variable])
