"""The edits of `docs/reference/extending.md`, made in a copy of the source, give a trainer, a launcher and a format."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import stepwatch
from stepwatch import rundir
from tests.manual.pages import EXTENDING, blocks
from tests.reading.logs import run_of, write

TRAIN = """
import os, sys
print(sys.argv[1].lstrip("-").replace("=", " "), f"\\nniceness {os.nice(0)}")
for step in range(1, 13):
    print(f"tick {step} {9000 if step == 1 else 512}ms")
print("all done")
"""


def apply(diff):
    for name, hunks in re.findall(r"^--- (\S+)\n((?:(?!--- ).*\n)*)", diff, re.MULTILINE):
        for hunk in hunks.split("@@\n"):
            old, new = (
                "".join(line[1:] for line in hunk.splitlines(True) if line[0] != sign) for sign in "+-"
            )
            text = Path(name).read_text()
            assert text.count(old) == 1, f"{name} no longer has just one {old!r}"
            Path(name).write_text(text.replace(old, new))


def test_the_page_can_be_followed():
    shutil.copytree(Path(stepwatch.__file__).parent, "src/stepwatch")
    for text in blocks(EXTENDING, "python|yaml"):
        with Path(re.match(r"# ([\w/.]+)", text)[1]).open("a") as file:
            file.write(text)
    for diff in blocks(EXTENDING, "diff"):
        apply(diff)
    write("train.py", [TRAIN])
    paths = {
        "PYTHONPATH": str(Path("src").absolute()),
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    subprocess.run(["bash", "-ec", "".join(blocks(EXTENDING, "sh"))], env=os.environ | paths, check=True)

    (run,) = stepwatch.open_store().runs()
    assert (run.trainer, run.outcome, run.facts["global_batch_size"]) == ("mine", "ok", 32)
    assert f"niceness {min(os.nice(0) + 10, 19)}\n" in (rundir.path_of(run.id) / "logs/rank0.log").read_text()
    (back,) = stepwatch.open_store("other.db").runs()
    assert (back.name, back.time, back.summary.rule) == ("small", run.time, "timings")
    assert back.summary.step_time.median == pytest.approx(0.512)


def test_the_description_on_the_page_reads_its_log(monkeypatch):
    [description] = blocks(EXTENDING, "ini")
    monkeypatch.setenv("STEPWATCH_TRAINERS", write("trainers.ini", [description]))
    steps = (
        f"cycle {n} of 100\n  wall_ms = 1,512\n  train/fape = 2.31\n  lddt-ca = 0.71" for n in range(1, 13)
    )
    run = run_of(["crop size 256", *steps])
    assert (run.trainer, run.outcome, run.summary.step_time.median) == ("fold", "incomplete", 1.512)
    assert (run.facts["sequence_length"], run.steps.column("lddt")[0]) == (256, 0.71)
