import json
import subprocess
import sys
from pathlib import Path

from tests.analysis.test_summary import ASYNC
from tests.reading.logs import maxtext, write

KEYS = [f"{name}_step_time" for name in ("min", "q25", "median", "mean", "q75", "max")] + ["steps_counted"]


def test_the_table(cli):
    result = cli("analyze", write("llama.log", maxtext(ASYNC)))
    assert result.stdout.splitlines()[2:] == [
        "run    outcome  steps    min    q25  median   mean    q75    max  tokens/s  TFLOP/s",
        "llama  ok          10  5.402  5.665   5.668  5.634  5.668  5.669     1,454    71.00  ▄▁▄▄▄▄▄▄",
        "",
        "llama",
        "  warm-up, left out: steps 0-1",
        "  outliers, kept in: 3 (5.402 s)",
    ]
    assert "few-steps" in result.stderr
    assert not Path("home").exists()


def test_summary_json_leaves_warm_up_out_unless_told_not_to(cli):
    def figures(*options, status=0):
        cli(
            "analyze",
            write("logs_gemma_2b.log", maxtext(ASYNC)),
            "--summary-json",
            "s.json",
            *options,
            status=status,
        )
        return [json.loads(Path("s.json").read_text())["gemma_2b"][key] for key in KEYS]

    assert figures() == [5.402, 5.665, 5.668, 5.634, 5.668, 5.669, 8]
    assert figures("--warmup", 0) == [0.319, 5.66, 5.668, 9.031, 5.669, 44.923, 10]
    assert figures(write("logs_gpt3.log", []), status=2)[-1] == 8


def test_a_log_cannot_drive_the_terminal(cli):
    result = cli("analyze", write("a.log", ["ValueError: \x1b]0;title\x07 ::error::x"]), status=3)
    assert "\x1b" not in result.stdout


def test_help_and_analyze_import_nothing_heavy():
    def imported(*words):
        argv = [sys.executable, "-X", "importtime", "-m", "stepwatch", *words]
        lines = subprocess.run(argv, capture_output=True, text=True, check=True).stderr.splitlines()
        return {line.rpartition("|")[2].strip() for line in lines}

    heavy = {"pydantic", "sqlalchemy", "rich", "yaml", "jinja2", "jax"}
    assert not imported("--help") & {"numpy", *heavy}
    assert imported("analyze", write("a.log", maxtext())) & {"numpy", *heavy} == {"numpy"}
