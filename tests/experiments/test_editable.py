"""An experiment over commits runs each commit's code, although the checkout is installed as editable."""

import venv
from pathlib import Path

import pytest

from stepwatch.flows.build.editable import imported_from
from tests.launching.helpers import write_suite
from tests.reading.logs import write
from tests.verdicts.trainer import git

TRAIN = """
import json, model
for step in range(9):
    print("stepwatch:", json.dumps({"step": step, "seconds": model.SECONDS}))
"""
FINDER = """
import importlib.machinery, sys
class Finder:
    def find_spec(name, path=None, target=None):
        return importlib.machinery.PathFinder.find_spec(name, [{!r}]) if name == "model" else None
sys.meta_path.append(Finder)
"""


def installed_as(kind):
    """pip leaves a folder in a .pth file for a layout with `src`, and setuptools' finder for any other."""
    library = str(Path("repo/lib").absolute())
    write("repo/lib/model/__init__.py", [])
    venv.create("repo/.venv", symlinks=True)
    [packages] = Path("repo/.venv").glob("lib/*/site-packages")
    write(packages / "model.pth", [library if kind == "folder" else "import finder"])
    if kind == "finder":
        write(packages / "finder.py", [FINDER.format(library)])
        write(packages / "model-1.dist-info/top_level.txt", ["model"])
        write(packages / "model-1.dist-info/direct_url.json", ['{"dir_info": {"editable": true}}'])
    return str(Path("repo/.venv/bin/python").absolute())


@pytest.mark.parametrize("kind", ["folder", "finder"])
def test_the_checkouts_code_is_found_and_not_its_environment(kind):
    assert imported_from(Path("repo").resolve(), installed_as(kind)) == (Path("lib"),)


def test_each_commit_imports_its_own_package(cli):
    python = installed_as("folder")
    write("repo/train.py", [TRAIN])
    write("repo/.gitignore", [".venv", "__pycache__"])
    benchmark = {"command": f"{python} train.py"}
    write_suite(benchmark, path="repo/suite.yaml", checks={"ignore": ["compilation"]})
    git("repo", "init", "-q")
    for seconds in ("1.001", "2.002"):
        write("repo/lib/model/__init__.py", [f"SECONDS = {seconds}"])
        git("repo", "add", "-A")
        git("repo", "commit", "-qm", seconds)
    [verdict] = cli.json("run", "repo", "--ab", "commit=HEAD~1", "--ab", "commit=HEAD", status=1)["verdicts"]
    assert verdict["change"] == pytest.approx(1)
    assert [each["key"] for each in verdict["suspects"]] == ["commit"]
