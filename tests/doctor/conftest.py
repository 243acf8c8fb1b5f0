import os
from pathlib import Path

import pytest


@pytest.fixture
def tool(monkeypatch):
    """Put a program on PATH that prints a text: there is no GPU to ask."""
    Path("bin").mkdir()
    monkeypatch.setenv("PATH", f"{Path('bin').absolute()}:{os.environ['PATH']}")

    def install(name, text="", script='cat "$0.out"'):
        Path("bin", f"{name}.out").write_text(text)
        Path("bin", name).write_text(f"#!/bin/sh\n{script}\n")
        Path("bin", name).chmod(0o755)

    return install
