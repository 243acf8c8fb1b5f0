"""The commands are one program: the same options, the same help, and completion in a real shell."""

import os
import re
import subprocess
import sys
import zipfile
from collections import defaultdict
from pathlib import Path

import click
import pytest

from stepwatch.cli import main, options
from tests.launching.helpers import write_suite
from tests.manual.pages import DOCS, ROOT, blocks, commands, help_examples
from tests.profiles.test_bundle import regression
from tests.reading.logs import maxtext, write

COMMANDS = {" ".join(words): command for words, command in commands()}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_explains_itself(name, cli):
    command, shown = COMMANDS[name], cli(*name.split(), "--help").stdout
    assert any(line.startswith(f"stepwatch {name}") for steps in help_examples(command) for line, _ in steps)
    assert any(f"`{name}" in page.read_text() or f"stepwatch {name}" in page.read_text() for page in DOCS)
    assert " TEXT " not in shown, "an option has no metavar"
    assert not re.search(r"(?m)^  \w+  .*\.\.\.$", shown), "a summary is cut short"
    names = {param.name for param in command.params}
    assert isinstance(command, click.Group) or "as_json" in names
    assert "selection" not in names or options.SELECTION in command.epilog


def test_the_help_has_every_command_once_and_the_everyday_ones_first(cli):
    listed = re.findall(r"(?m)^  ([a-z]+)  ", cli("--help").stdout.partition("Every day:")[2])
    files = (ROOT / "src/stepwatch/cli/commands").glob("[a-z]*.py")
    assert sorted(listed) == sorted(file.stem.rstrip("_") for file in files)
    assert listed == main.list_commands(None)
    assert {"run", "check", "import"} < set(listed[:8])


OF_THEIR_OWN = {
    ("tune", "over"),
    ("tune", "metric"),
    ("table", "metric"),
    ("table", "columns"),
    ("export bigquery", "owner"),
}
"""`tune` takes a key with its values, and the metric to go by.
`table` takes the metric to show, and the key that makes its columns. An export's owner is a column.
"""


def test_an_option_means_the_same_everywhere():
    """A command may add to the help's first sentence."""
    forms = defaultdict(set)
    for name, command in COMMANDS.items():
        for param in command.params:
            if isinstance(param, click.Option) and (name, param.name) not in OF_THEIR_OWN:
                forms[param.opts[-1]].add(
                    (*param.opts, param.metavar, param.help.partition(". ")[0].rstrip("."))
                )
    assert {flag: each for flag, each in forms.items() if len(each) > 1} == {}


def test_commands_that_write_files_say_so_in_json(cli):
    assert cli.json("init", "perf.yaml")["written"] == ["perf.yaml"]
    regression()
    bundled = cli.json("bundle")
    assert zipfile.is_zipfile(bundled["output"])
    assert {note["code"] for note in bundled["notes"]} == {"no-logs"}
    assert cli.json("export", "csv")["text"] == cli("export", "csv").stdout
    added = cli.json("export", "perf-csv", "-o", "perf.csv")
    assert (added["text"], [note["code"] for note in added["notes"]]) == (None, ["exported"])


def test_import_reads_by_a_pattern_as_analyze_does(cli):
    write("a.log", (f"iter {n} took 500" for n in range(9)))
    (run,) = cli.json("import", "a.log", "--pattern", r"iter (?P<step>\d+) took (?P<ms>\d+)")["runs"]
    assert run["step_time"]["median"] == 0.5


def test_report_takes_a_suite_among_its_arguments_as_check_does(cli):
    cli("import", write("b0.log", maxtext()))
    write_suite({"command": "true"}, path="other.yaml", checks={"limits": ["step_time <= 1"]})
    reported = cli.json("report", "other.yaml", "--junit", "a.xml")["verdicts"]
    assert reported == cli.json("check", "other.yaml", status=1)["verdicts"]


def test_a_suite_is_given_by_its_name_or_its_file(cli):
    suite = ["name: nightly", "benchmarks: [{name: b0, command: x}]", "checks: {limits: [step_time <= 1]}"]
    write("perf.yml", suite)
    write("workflow.yaml", ["name: nightly", "jobs: {}"])
    write("broken.yaml", ["name: [nightly"])
    write("nightly/b0.log", maxtext())
    assert cli.json("import", "nightly/b0.log", "--suite", "nightly")["runs"][0]["suite"] == "nightly"
    by_file = cli.json("check", "--suite", "perf.yml", status=1)
    assert cli.json("check", "--suite", "nightly", status=1) == by_file
    assert "suite=weekly" in cli("check", "--suite", "weekly", status=2).stderr
    write("copy.yaml", suite)
    assert "copy.yaml and perf.yml" in cli("incidents", "--suite", "nightly", status=2).stderr
    write("suite.yaml", suite[:2])
    cli("check", "--suite", "nightly")


def test_bisect_limits_and_shows_its_runs_as_run_does(cli):
    write_suite({"command": "echo hello ${{ settings.n }}; sleep 60", "settings": {"n": 0}, "python": "true"})
    words = ["bisect", "--over", "n", "--values", "1,2", "--timeout", "1", "--live-output"]
    assert "hello" in cli(*words, status=3).stderr
    assert {run["outcome"] for run in cli.json("runs")["runs"]} == {"timeout"}


def test_bash_completes_commands_options_choices_and_paths():
    completed = {
        "ana": "analyze",
        "export rocm": "export rocm-jax-db",
        "run --hang": "run --hang-timeout",
        "run --profile ro": "run --profile rocprofv3",
        "analyze logs/tr": "analyze logs/train.log",
        "compare a logs/tr": "compare a logs/train.log",
        "run --set a=b nig": "run --set a=b nightly.yaml",
        "run --profile=ro": "run --profile=rocprofv3",
        "run --store mysql://ci@host:1/db nig": "run --store mysql://ci@host:1/db nightly.yaml",
        "report --html lo": "report --html logs/",
        "run --target nig": "run --target nig",
    }
    write("logs/train.log", [])
    write("nightly.yaml", [])
    (setup,) = blocks(ROOT / "docs/reference/commands.md", "sh")
    # A tab, then Ctrl-A to put `echo` before the line that it has completed.
    keys = setup + "".join(f"stepwatch {begun}\t\x01echo \n" for begun in completed)
    env = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "HOME": ".", "INPUTRC": "/dev/null"}
    shell = subprocess.run(
        ["bash", "--norc", "-i"], input=keys, env=env, capture_output=True, text=True, start_new_session=True
    )
    assert shell.stdout.splitlines() == [f"stepwatch {line}" for line in completed.values()]
