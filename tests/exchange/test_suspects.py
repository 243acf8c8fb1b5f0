"""What was measured, where the log does not say: `--suspect`, and the CI runner as the host."""

from pathlib import Path

from tests.reading.logs import maxtext, write

STEPS = """for n in 0 1 2 3; do echo "stepwatch: {\\"step\\": $n, \\"seconds\\": 1}"; done"""


def test_what_a_log_shows_outranks_what_is_stated_and_the_runner(cli, monkeypatch):
    monkeypatch.setenv("GITHUB_RUN_ID", "7")
    monkeypatch.setenv("RUNNER_NAME", "gpu-1")
    write("plain.log", maxtext())
    write("telling.log", ['stepwatch: {"suspects": {"rocm": "7.2.0", "hosts": "n4"}}', *maxtext()])
    imported = cli.json("import", "plain.log", "telling.log", "--suspect", "rocm=7.1.1")
    told = {run["name"]: (run["suspects"]["rocm"], run["suspects"]["hosts"]) for run in imported["runs"]}
    assert told == {"plain": ("7.1.1", "gpu-1"), "telling": ("7.2.0", "n4")}
    [warning] = imported["warnings"]
    assert "which has 7.2.0" in warning["message"]
    assert "te=2.4 does not count" in cli("import", "plain.log", "--suspect", "te=2.4").stderr
    assert "does not count" not in cli("import", "telling.log", "--suspect", "rocm=7.2").stderr


def test_an_old_log_was_not_made_on_this_runner(cli, monkeypatch):
    monkeypatch.setenv("GITHUB_RUN_ID", "7")
    monkeypatch.setenv("RUNNER_NAME", "gpu-1")
    [run] = cli.json("import", write("old.log", maxtext()), "--time", "2024-03-01")["runs"]
    assert "hosts" not in run["suspects"]


def test_a_stated_credential_is_kept_nowhere(cli):
    Path("suite.yaml").write_text(f"name: s\nbenchmarks:\n- name: a\n  command: |\n    {STEPS}\n")
    stated = ("--suspect", "wheel=https://me:hunter2secret@index.example/te.whl", "--suspect", "te=2.4")
    for command in (["run"], ["import", write("train.log", maxtext())]):
        [run] = cli.json(*command, *stated)["runs"]
        assert (run["suspects"]["te"], run["trial"]) == ("2.4", None)
        assert "index.example" in run["suspects"]["wheel"]
    assert not [path for path in Path().rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]
