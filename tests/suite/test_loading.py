import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from stepwatch.model.fields import parse_duration
from stepwatch.suite.load import load_suite

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.yaml"))
ONE = "\nbenchmarks:\n- name: a\n  command: x\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ONE + "  timout: 3", "suite.yaml:5: unknown key 'timout'. Did you mean 'timeout'?"),
        (ONE + "  ENV: {}", "suite.yaml:5: unknown key 'ENV'. Did you mean 'env'?"),
        ("\nbenchmark:\n- name: a", "suite.yaml:2: unknown key 'benchmark'. Did you mean 'benchmarks'?"),
        (ONE + "targets:\n  t:\n    node: 2", "suite.yaml:7: unknown key 'node'. Did you mean 'nodes'?"),
        (ONE + "  accelerators: {H100: {setings: {}}}", "Did you mean 'settings'?"),
        (ONE + "checks: {limit: x}", "Did you mean 'limits'?"),
        (ONE + "  command: y", "suite.yaml:5: duplicate key 'command', first on line 4"),
        (ONE + "- name: a\n  command: y", "suite.yaml:5: the benchmark on line 3 is also named 'a'"),
        (ONE + "  timeout: soon", "suite.yaml:5: timeout: 'soon' is not a length of time"),
        (ONE + "  env: [A]", "suite.yaml:5: env: expected keys with values, found a list"),
        (
            ONE + "  secrets: [A=hunter2]",
            "suite.yaml:5: secrets: expected the name of an environment variable",
        ),
        (ONE + "  matrix: {n: []}", "suite.yaml:5: n: give at least one value"),
        (ONE + "  matrix: {n: [1], exclude: [{m: 1}]}", "suite.yaml:5: matrix: `exclude` names 'm'"),
        (ONE + "  matrix: {n: [1], exclude: [{n: 1}]}", "leaves no combination"),
        (
            ONE + "  matrix: {batch: [1]}\n  env:\n    A: ${{ matrix.bacth }}",
            "suite.yaml:7: a[batch=1]: unknown placeholder 'matrix.bacth'. Did you mean 'matrix.batch'?",
        ),
        (ONE + "  env: {A: '${{ run.id'}", "suite.yaml:5: a: a placeholder is not closed"),
        (ONE + "  env: {A: ${{ secrets.T }}}", "List it under `secrets`"),
        (ONE + "  secrets: T\n  env: {A: ${{ env.T }}}", "T is a secret"),
        (
            ONE + "  matrix: {n: [x]}\n  nodes: ${{ matrix.n }}",
            "suite.yaml:6: a[n=x]: nodes: expected a whole",
        ),
        (ONE + "  pattern: '(?P<step>'", "suite.yaml:3: a: "),
        (ONE + "targets: {t: {accelerator: MI300}}", "Unknown accelerator 'MI300'. Did you mean"),
        (ONE + "  trainer: maxtext", "give `trainer` or `command`, not both"),
        ("\nbenchmarks:\n- name: a\n  trainer: maxtex", "suite.yaml:3: a: unknown trainer 'maxtex'. Did you"),
        ("\nbenchmarks:\n- name: a", "nothing to run"),
        ("\nbenchmarks:\n- {name: a, trainer: builtin, settings: {step: 1}}", "unknown setting 'step'"),
        ("\nbenchmarks:\n- command: x", "suite.yaml:3: the key 'name' is missing"),
        ("\nbenchmarks:\n- name: a\n  command: {a: b}", "suite.yaml:4: command: expected one value"),
        ("\nbenchmarks: []", "expected at least one value"),
        ("\nbenchmarks:\n\t- name: a", "not tabs"),
        ("\nbenchmarks:\n- name:\xa0a\n  command: x", "no-break space"),
        (ONE + "```", "Remove Markdown's"),
        ("\nbenchmarks: &a [*a]", "nested more than"),
        ("\nbenchmarks: &a {<<: *a}", "`<<` takes"),
        ("\nbenchmarks: \x01", "suite.yaml:2: holds a control character"),
    ],
)
def test_a_mistake_is_named_with_its_line(cli, suite, text, message):
    suite(text)
    error = cli("list", status=2).stderr
    assert message in error
    assert error.count("\n") == 1
    assert "hunter2" not in error


def test_a_missing_or_empty_suite_points_to_init(cli):
    assert "stepwatch init" in cli("run", status=2).stderr
    assert "stepwatch init" in cli("list", "other.yaml", status=2).stderr
    Path("suite.yaml").touch()
    assert "stepwatch init" in cli("list", status=2).stderr


def test_values_stay_as_they_were_typed(suite):
    suite(
        ONE + "  env: {A: 3.10, B: 010, C: no, D: 1e3, E: 2026-01-01, F: 12:30}\n"
        "  settings: {axes: [[a, 1], b c]}"
    )
    benchmark = load_suite().benchmarks[0]
    assert list(benchmark.env.values()) == ["3.10", "010", "no", "1e3", "2026-01-01", "12:30"]
    assert benchmark.settings == {"axes": '[[a,1],"b c"]'}


def test_anchors_and_merge_keys(suite):
    suite("\nbenchmarks:\n- &a {name: a, command: x, timeout: 5}\n- {<<: *a, name: b}")
    assert [(b.name, b.timeout) for b in load_suite().benchmarks] == [("a", 5), ("b", 5)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_files_saved_on_windows(encoding):
    Path("suite.yaml").write_bytes(f"name: café{ONE}".replace("\n", "\r\n").encode(encoding))
    assert load_suite().name == "café"


@pytest.mark.parametrize(
    ("text", "seconds"), [("90", 90), ("30m", 1800), ("1h30m", 5400), ("1.5 Hours", 5400), ("01:30:00", 5400)]
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "-5", "5us", "1h30", "12:30", "inf", "1" * 40 + "x", "9999d"])
def test_what_is_no_duration(text):
    with pytest.raises(ValueError):
        parse_duration(text)


def test_init_writes_a_suite_that_its_schema_accepts(cli):
    cli("init")
    assert [case["labels"] for case in cli.json("list")["cases"]] == [{"batch": "8"}, {"batch": "16"}]
    schema = json.loads(Path("suite.schema.json").read_text())
    assert schema == json.loads(cli("init", "--schema").stdout)
    starter = yaml.safe_load(Path("suite.yaml").read_text())
    jsonschema.validate(starter, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(starter | {"defaults": {"timout": 1}}, schema)
    assert "already exists" in cli("init", status=2).stderr


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_examples_fit_the_schema(cli, example):
    assert cli.json("list", example)["cases"]
    jsonschema.validate(yaml.safe_load(example.read_text()), json.loads(cli("init", "--schema").stdout))
