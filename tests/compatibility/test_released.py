"""What has been released keeps working. Add to `interface.txt` and `format_*`; what is taken goes in the changelog."""

import dataclasses
import gzip
import inspect
import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import stepwatch
from stepwatch.store.schema import FORMAT
from stepwatch.suite.schema import json_schema
from tests.launching.helpers import steps, write_suite
from tests.manual.pages import commands
from tests.profiles.traces import torch_trace
from tests.reading.logs import TIMES, header, maxtext, write
from tests.store.helpers import load_dump

HERE = Path(__file__).parent
PAGE = HERE.parents[1] / "docs/reference/programs.md"
FREE = ("labels", "suspects", "env", "facts")
"""Mappings whose keys are data."""


def json_keys(value, path):
    for each in value if isinstance(value, list) else ():
        yield from json_keys(each, path)
    for key in value if isinstance(value, dict) and not path.endswith(FREE) else ():
        yield f"{path}.{key}"
        yield from json_keys(value[key], f"{path}.{key}")


def suite_keys(schema, definitions, path):
    schema = definitions[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    for key, part in schema.get("properties", {}).items():
        yield f"{path}.{key}"
        yield from suite_keys(part, definitions, f"{path}.{key}")
    for part in (*schema.get("anyOf", ()), schema.get("items"), schema.get("additionalProperties")):
        yield from suite_keys(part, definitions, path) if isinstance(part, dict) else ()


def documented(name):
    """The words that the manual's tables of the Python API have for a name."""
    rows = re.findall(rf"^\| `{name}\b.*", PAGE.read_text().partition("\n## Python")[2], re.MULTILINE)
    return set(re.findall(r"\w+", " ".join(re.findall("`(.*?)`", " ".join(rows)))))


def interface(cli):
    """Every command, flag, suite key and JSON key of today, and the Python names that the manual shows, one a line."""
    for words, command in commands():
        yield from (
            " ".join(["flag", *words, name])
            for param in command.params
            for name in param.opts
            if name[0] == "-"
        )
    yield from suite_keys(json_schema(), json_schema()["$defs"], "suite ")
    for name in stepwatch.__all__:
        thing = getattr(stepwatch, name)
        if dataclasses.is_dataclass(thing):
            parts = {*vars(thing), *(field.name for field in dataclasses.fields(thing))}
        else:
            parts = inspect.signature(thing).parameters if inspect.isfunction(thing) else ()
        yield from (f"python {name} {part}".strip() for part in ("", *sorted(documented(name) & {*parts})))
    write("a.log", [*header(model_name="m", steps=21), *maxtext([*TIMES[:-1], 9])])
    write("b.log", maxtext())
    write("s.csv", ["series,value", *(f"s,{1 + n % 2 / 1000 + (n > 19)}" for n in range(30))])
    write_suite({"command": steps()})
    trace = torch_trace("t.json", [("gemm", 0, 0, 9)], steps=1)
    for line in (
        *(
            "analyze a.log --per-step",
            "import b.log",
            "run",
            "run --dry-run",
            "list",
            "runs",
            "show b",
            "check",
        ),
        *(
            "compare b.log b.log",
            "detect s.csv",
            "doctor",
            f"profile show {trace}",
            f"profile diff {trace} {trace}",
        ),
    ):
        name = " ".join(word for word in line.split() if "." not in word and word != "b")
        yield from json_keys(cli.json(*line.split(), status=None), f"json {name} ")


def test_nothing_is_taken_from_the_interface(cli):
    today, released = set(interface(cli)), set((HERE / "interface.txt").read_text().splitlines())
    write("interface.txt", sorted(today))
    assert not released - today
    assert not today - released, f"New, and from now on kept: copy {Path('interface.txt').absolute()} here"


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_stored_data_opens_whole(cli, version):
    folder = shutil.copytree(HERE / f"format_{version}", "old")
    with closing(sqlite3.connect("old.db")) as database:
        database.executescript(Path(folder, "store.sql").read_text())
    written = json.loads(Path(folder, "run/run.json").read_text())
    cli("import", Path(folder, "run"))
    for store in (stepwatch.open_store(), stepwatch.open_store("old.db")):
        (run,) = store.with_steps()
        assert run.steps.seconds.tolist() == [round(time, 3) for time in TIMES]
        assert (run.id, run.labels, run.facts) == (written["id"], {"jax": "0.8.2"}, written["facts"])
        assert dataclasses.asdict(run.summary.step_time) == written["step_time"]
    cli("import", write("new.log", maxtext()), "--store", "old.db")
    assert len(cli.json("check", "--store", "old.db")["verdicts"]) == 2


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
@pytest.mark.parametrize("source", ["store", "home"])
def test_a_teams_data_opens_whole(cli, version, source):
    team = HERE / f"format_{version}/team"
    if source == "store":
        load_dump("home/store.db", team / "sqlite.sql.gz")
    else:
        cli("import", team / "home.tar.xz", status=3)
    written = json.loads(gzip.decompress((team / "runs.json.gz").read_bytes()))["runs"]
    for run in written if version > 1 else ():
        run["control"].setdefault("overridden", [])  # what a run without this key reads as
    assert [{key: run[key] for key in written[0]} for run in cli.json("runs")["runs"]] == written
    if version == 1:
        return  # its home had no decisions; tests/store/test_upgrade.py has those of its store
    incidents = {each["cases"][0]: each for each in cli.json("incidents", "--all")["incidents"]}
    assert (incidents["gemma"]["state"], incidents["llama"]["owner"]) == ("accepted", "ml-perf")
    assert len(cli.json("invalidate", "llama", "--undo")["runs"]) == 1
    assert cli.json("mute", "serve", "--undo")["cases"] == ["serve"]
