"""summary.json, perf.csv and CSV: out, and in again."""

import csv
import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from stepwatch.errors import StepwatchError
from stepwatch.exchange.cells import csv_text
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.transfer import suite_exports
from stepwatch.model.series import differences, identity
from stepwatch.model.wire import run_to_json, steps_to_json
from stepwatch.readers.documents.tables import parse_table
from stepwatch.suite.exports import Export
from tests.exchange.samples import MAD, VECTOR, maxtext_log, maxtext_run


def write(name, text):
    Path(name).write_text(text)
    return name


def rows(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def test_warmup_0_gives_the_scripts_file(cli):
    Workspace().save([maxtext_run()])
    result = cli("export", "summary-json", "--warmup", 0, "--output", "out/summary.json")
    figures = {"min": 0.319, "q25": 5.66, "median": 5.668, "mean": 9.031, "q75": 5.669, "max": 44.923}
    entry = {
        "steps": [{"step": n, "time": time} for n, time in enumerate(VECTOR)],
        **{f"{key}_step_time": value for key, value in figures.items()},
        "steps_counted": 10,
    }
    assert Path("out/summary.json").read_text() == json.dumps({"llama2_7b": entry}, indent=2)
    assert "compilation included" in result.stderr


def test_by_default_warm_up_is_left_out_and_cases_keep_apart(cli):
    Workspace().save(
        [maxtext_run(labels={"jax": version}) for version in "12"] + [maxtext_run(name="p", trial="profile")]
    )
    result = cli("export", "summary-json")
    document = json.loads(result.stdout)
    assert sorted(document) == ["llama2_7b[jax=1]", "llama2_7b[jax=2]"]
    entry = document["llama2_7b[jax=1]"]
    assert (len(entry["steps"]), entry["steps_counted"], entry["mean_step_time"]) == (10, 8, 5.634)
    assert "leave warm-up out" in result.stderr


def test_warmup_0_counts_a_logs_repeated_lines_as_the_script_does(cli):
    write("logs_gemma_2b.log", "".join(line * 2 for line in maxtext_log().splitlines(keepends=True)))
    exact, ours = (
        json.loads(cli("export", "summary-json", "logs_gemma_2b.log", *o).stdout)
        for o in (["--warmup", 0], [])
    )
    assert (exact["gemma_2b"]["steps_counted"], ours["gemma_2b"]["steps_counted"]) == (20, 8)


def test_an_old_summary_joins_todays_series_under_todays_rule(cli):
    run = maxtext_run()
    Workspace("old.db").save([run])
    cli("export", "summary-json", "--warmup", 0, "-o", "summary.json", "--store", "old.db")
    for day, added in (("2025-06-01", 1), ("2025-06-01", 0), ("2025-06-02", 1)):
        assert len(cli.json("import", "summary.json", "--time", day)["added"]) == added
    old = Workspace().find([])[0]
    assert (old.summary.step_time, old.summary.rule) == (run.summary.step_time, run.summary.rule)
    assert differences(identity(old), identity(run)) == {}


def test_one_bad_model_is_named_and_the_others_are_stored(cli):
    models = {"bad": {"steps": [{"step": 0, "time": "slow"}]}, "bare": {"median_step_time": 2.5}}
    found = cli.json("import", write("summary.json", json.dumps(models)), status=2)
    assert [(run["name"], run["rule"], run["step_time"]["median"]) for run in found["runs"]] == [
        ("bare", "summary-json", 2.5)
    ]
    assert "model 'bad', entry 0 of steps: time 'slow'" in found["problems"][0]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("summary.json", "{}", "names no model"),
        ("summary.json", '{"a": {"steps": [\n{"step": 0,', "summary.json:2: not valid JSON"),
        ("summary.json", '{"a": {"steps": []}, "a": {"steps": [1]}}', "stands twice"),
        ("a.json", '```json\n[{"uuid": 1,]\n```', "a.json:2: not valid JSON"),
        ("a.csv", MAD.splitlines()[0] + "\na,8,,,,1e-320,tok_per_s_per_gpu,SUCCESS,1,4,8", "too small"),
        ("a.csv", MAD.splitlines()[0] + "\na,8,,,,1,tok_per_s_per_gpu,SUCCESS,1,-4,8", "not above zero"),
        (
            "a.csv",
            "id,date,name,step,seconds,tokens\na,2026-01-01,a,1,1,1e308",
            "a.csv:2: this run has tokens",
        ),
        ("a.csv", "when,what\n1,2", "no header row"),
        ("a.csv", "date,name,value\n", "no results"),
        ("a.csv", "date,name,value\n01/02/2026,a,1", "a.csv:2: date '01/02/2026' could have"),
        ("a.csv", "date,name,value,unit\n2026-01-01,a,1,tokens/s", "--metric"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_files(cli, name, text, message):
    assert message in cli("import", write(name, text), status=2).stderr
    assert Workspace().find([]) == []


def test_perf_csv_is_appended_to_once_and_reads_back(cli):
    run, failed = (
        maxtext_run(labels={"mode": "a b"}, suite="nightly"),
        maxtext_run(name="broken", outcome="oom"),
    )
    Workspace().save([run, failed])
    for _ in range(2):
        cli("export", "perf-csv", "--output", "perf.csv")
    written = rows("perf.csv")
    assert len(written[0]) == 29
    assert sorted(row["metric"] for row in written) == [
        "",
        "TFLOPS_per_gpu",
        "seconds_per_step",
        "tok_per_s_per_gpu",
    ]
    again = cli.json("import", "perf.csv", status=3)
    assert (again["added"], [note["code"] for note in again["warnings"]]) == ([], ["no-dates"])
    cli("import", "perf.csv", "--store", "other.db", status=3)
    (back,) = Workspace("other.db").find(["llama2_7b"])
    assert back.summary.step_time.median == run.summary.step_time.median
    assert back.summary.metrics.items() <= run.summary.metrics.items()
    assert differences(identity(back), identity(run)) == {}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_appending_keeps_an_older_files_columns(cli, encoding):
    Path("perf.csv").write_text(MAD.rstrip(), encoding)
    Workspace().save([maxtext_run()])
    cli("export", "perf-csv", "-o", "perf.csv")
    text = Path("perf.csv").read_text(encoding)
    assert text.startswith(MAD)
    assert text.splitlines()[-1] == "llama2_7b,8,bf16,,gfx942,5.668,seconds_per_step,SUCCESS,,,"


def test_mads_rows_become_runs_in_order_and_a_grown_file_adds_only_its_new_ones(cli):
    result = cli("import", write("perf.csv", MAD), "--time", "2026-01-01", status=3)
    assert "no run was measured on line 4, 6" in result.stderr
    first, failed, last = Workspace().find([])
    assert (first.summary.rule, failed.outcome) == ("perf-csv", "failed")
    assert first.summary.metrics == {"tokens_per_second_per_device": 4096, "tflops_per_device": 210.5}
    assert (first.summary.step_time.median, last.summary.step_time.median) == (8, 16)
    write("perf.csv", MAD + MAD.splitlines()[-1])
    assert len(cli.json("import", "perf.csv", "--time", "2026-01-02", status=3)["added"]) == 1


def test_public_perf_files(cli, shared):
    folder = shared / "corpus/public/perf_csv"
    (dummy,) = cli.json("import", folder / "madengine-documented-example.csv")["runs"]
    (serving,) = cli.json("import", folder / "mad-multiple-results.csv")["runs"]
    assert dummy["metrics"] == {"tokens_per_second": 245.67}
    assert (len(serving["metrics"]), serving["metrics"]["throughput_tot"]) == (6, 68.20421075018477)
    assert "throughput_tot" in cli("show", serving["id"]).stdout


@pytest.mark.parametrize("per_step", [False, True])
def test_tidy_csv_reads_back(cli, per_step):
    run = maxtext_run(name="=1+1", labels={"JAX.v": "-0.8", "x": "'@a"}, suite="nightly")
    logged = {**run.steps.columns, "name": np.array([np.inf, np.nan, *range(8)]), "time": np.arange(10.0)}
    run = replace(run, steps=replace(run.steps, columns=logged, events={3: "checkpoint"}))
    Workspace().save([run])
    cli("export", "csv", "-o", "out.csv", *["--per-step"] * per_step)
    assert [row["name"] for row in rows("out.csv")] == ["'=1+1"] * (10 if per_step else 1)
    cli("import", "out.csv", "--store", "other.db")
    (back,) = Workspace("other.db").load([])
    assert (back.id, back.time, identity(back)) == (run.id, run.time, identity(run))
    assert (back.summary.step_time, back.summary.rule) == (run.summary.step_time, run.summary.rule)
    assert back.summary.metrics["mfu"] == run.summary.metrics["mfu"]
    assert not per_step or steps_to_json(back.steps) == steps_to_json(run.steps)


@given(st.text("=+-@'\t\n ,\"a1", min_size=1).filter(lambda text: text == text.rstrip()))
def test_no_cell_can_become_a_formula(text):
    written = csv_text([["key", "cell"], ["k", text]])
    assert list(csv.reader(written.splitlines(keepends=True)))[1][1][0] not in "=+-@\t\n "
    table = parse_table("t", written, {"key": [], "cell": []})
    assert table.text(table.rows[0], "cell") == text


def test_a_plain_table_reports_each_bad_row_and_stores_the_rest_once(cli):
    lines = [
        "Date;Name;Value;jax",
        "13.01.2026;a;0,5;1",
        "14.01.2026;a;fast;1",
        "14.01.2026;;1;1",
        "never;a;1;1",
    ]
    write("old.csv", "\n".join([*lines, "15.01.2026;a;0;1", "16.01.2026;a;;1", "13.01.2026;a;0,5;1"]))
    found = cli.json("import", "old.csv", "--label-from", "jax", "--rename", "a=llama", status=2)
    assert [problem.split(":")[1] for problem in found["problems"]] == list("34567")
    assert [
        (run["name"], run["labels"], run["rule"], run["step_time"]["median"]) for run in found["runs"]
    ] == [("llama", {"jax": "1"}, "csv", 0.5)] * 2
    write("mended.csv", "date,name,value,jax\n2026-01-13,llama,0.5,1\n2026-01-14,llama,0.6,1")
    assert len(cli.json("import", "mended.csv", "--label-from", "jax")["added"]) == 1


def test_a_plain_table_of_rates(cli):
    write("old.csv", 'date,name,value\n2026-01-01,a,"12,400"\n2026-01-01,b,900')
    runs = cli.json("import", "old.csv", "--metric", "tokens_per_second", "--decimal", ".")["runs"]
    assert (runs[0]["metrics"], runs[0]["step_time"]) == ({"tokens_per_second": 12400}, None)
    assert (
        "would merge 2 benchmarks"
        in cli("import", "old.csv", "--name", "x", "--decimal", ".", status=2).stderr
    )


def test_a_dump_of_run_history_reads_like_the_table(cli):
    row = {
        "uuid": "ab" * 32,
        "description": "t",
        "date": "2024-03-01 10:00:00 UTC",
        "step_time": 2.0,
        "mfu": 0.0,
    }
    row |= {
        "throughput": 65536,
        "global_batch_size": "64",
        "num_chips": "64",
        "multislice_topology": "1xv4-128",
    }
    (run,) = cli.json("import", write("dump.json", json.dumps([row])))["runs"]
    assert (run["facts"]["sequence_length"], run["metrics"]["mfu"]) == (2048, None)
    assert cli.json("import", write("dump.csv", csv_text([row, row.values()])))["added"] == []


def test_a_suites_exports_all_get_their_turn(monkeypatch):
    monkeypatch.delenv("ROCM_JAX_DB_HOSTNAME", raising=False)
    exports = [Export(format="rocm-jax-db"), Export(format="csv", output="runs.csv")]
    with pytest.raises(StepwatchError, match="The rocm-jax-db export failed"):
        suite_exports.after_run(exports, [maxtext_run(), maxtext_run(trial="profile")])
    assert [row["id"] for row in rows("runs.csv")] == [run_to_json(maxtext_run())["id"]]


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"format": "csv"}, "needs `output`"), ({"format": "bigquery", "output": "x"}, "has no `output`")],
)
def test_an_exports_keys_suit_its_format(keys, message):
    with pytest.raises(ValidationError, match=message):
        Export(**keys)


def test_a_plain_tables_status_and_metric_are_minded(cli):
    lines = ["date,name,value,status,metric", "2026-01-01,a,1,FAILURE,s/it", "2026-01-02,A,2,passed,s/it"]
    write("old.csv", "\n".join([*lines, "2026-01-02,a,9,passed,loss"]))
    found = cli.json("import", "old.csv", "--metric", "step_time", status=2)
    assert [run["outcome"] for run in found["runs"]] == ["failed", "ok"]
    assert [note["code"] for note in found["warnings"]] == ["names-alike"]
    assert "old.csv:4: metric 'loss'" in found["problems"][0]


def test_a_table_of_steps_survives_a_spreadsheet(cli):
    run = maxtext_run(labels={"jax": "1"})
    Workspace("old.db").save([run])
    header, *lines = cli("export", "csv", "--per-step", "--store", "old.db").stdout.splitlines()
    write("steps.csv", "\n".join([f"{header.upper()},Remarks", *(f"{line},checked" for line in lines[::-1])]))
    assert "'Remarks' holds no numbers" in cli("import", "steps.csv").stderr
    (back,) = Workspace().find([])
    assert (back.summary, back.labels) == (run.summary, run.labels)


def test_a_folder_of_old_summaries_is_dated_by_its_files(cli):
    for night in (1, 2):
        path = Path(f"nights/{night}/summary.json")
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps({"llama": {"median_step_time": night}}))
        os.utime(path, (0, 1767225600 + 86400 * night))
    assert "dated as the file is" in cli("import", "nights").stderr
    assert [f"{run.time:%F}" for run in Workspace().find([])] == ["2026-01-02", "2026-01-03"]


@pytest.mark.parametrize(("tonight", "verdict"), [(5.67, "unchanged"), (7.0, "regressed")])
def test_old_summaries_are_the_baseline_of_the_first_new_night(cli, tonight, verdict):
    for night in range(1, 21):
        steps = [{"time": seconds + night % 5 / 200} for seconds in VECTOR]
        cli(
            "import",
            write("summary.json", json.dumps({"llama": {"steps": steps}})),
            "--time",
            f"2026-01-{night:02}",
        )
    cli("import", write("logs_llama.log", maxtext_log([40, 0.3, *[tonight] * 10])), "--time", "2026-01-21")
    assert [each["verdict"] for each in cli.json("check", status=None)["verdicts"]] == [verdict]


def test_the_switch_from_another_rule_raises_no_regression(cli):
    nights = (f"2026-01-{night:02},llama,{5 + night % 5 / 200}" for night in range(1, 21))
    cli("import", write("old.csv", "\n".join(["date,name,value", *nights])))
    for night in (21, 22, 23):
        cli("import", write("logs_llama.log", maxtext_log()), "--time", f"2026-01-{night}")
        assert {each["verdict"] for each in cli.json("check")["verdicts"]} <= {"inconclusive", "unchanged"}


def test_cases_of_a_matrix_that_would_become_one_series_are_named(cli):
    rows = [f"2026-03-0{day},gpt,{batch / 8},{batch},0.{day}" for day in (1, 2) for batch in (8, 16)]
    Path("old.csv").write_text("\n".join(["date,name,value,batch,jax", *rows]))
    [note] = cli.json("import", "old.csv")["warnings"]
    assert (note["code"], note["message"].endswith("--label-from batch.")) == ("cases-mixed", True)
    assert not cli.json("import", "old.csv", "--label-from", "batch")["warnings"]


def test_cases_whose_figures_differ_are_not_stored_as_one_series(cli):
    def table(column, gap):
        rows = (f"2026-03-0{day},gpt,{1 + gap * n},{n}" for day in range(1, 6) for n in (0, 1))
        return write(f"{column}.csv", "\n".join([f"date,name,value,{column}", *rows]))

    assert "Give --label-from batch." in cli("import", table("batch", 0.1), status=2).stderr
    assert cli.json("runs", status=None)["runs"] == []
    assert len(cli.json("import", "batch.csv", "--label-from", "batch")["added"]) == 10
    assert len(cli.json("import", table("seed", 0.01), "--name", "a")["added"]) == 10
    assert len(cli.json("import", table("hosts", 0.1), "--name", "b")["added"]) == 10


def test_columns_are_chosen_from_all_that_a_run_tells(cli):
    suspects = {"jax": "0.8.2+rocm", "image": "=jax:1", "xla.a": "1", "xla.b": "2"}
    old = maxtext_run(labels={"jax": "0.8"}, suspects=suspects)
    Workspace().save([old, replace(maxtext_run(), time=old.time.replace(day=9))])
    cli("invalidate", old.id, "--reason", "disturbed")
    cli(
        "export",
        "csv",
        "--columns",
        "step_time, jax,label.jax",
        "--columns",
        "image,xla.*,valid",
        "-o",
        "out.csv",
    )
    assert Path("out.csv").read_text().splitlines() == [
        "step_time,jax,label.jax,image,xla.a,xla.b,valid",
        "5.668,0.8.2+rocm,0.8,'=jax:1,1,2,0",
        "5.668,,,,,,1",
    ]
    lines = cli("export", "csv", old.id, "--per-step", "--columns", "jax,step,role").stdout.splitlines()
    assert (len(lines), lines[1]) == (11, "0.8.2+rocm,0,warmup")
    assert "Did you mean 'step_time'" in cli("export", "csv", "--columns", "steptime", status=2).stderr
    assert "names nothing" in cli("export", "csv", "--columns", ",", status=2).stderr
