"""What an import does to the runs that are stored already, and long tables."""

import os
import shutil
from datetime import date, timedelta
from pathlib import Path

import pytest

from stepwatch import rundir
from stepwatch.errors import ServiceError
from stepwatch.flows.keep import packs
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.model.wire import run_to_json
from stepwatch.readers.documents import tables
from stepwatch.store.database import Database
from tests.builders import make_run
from tests.reading.logs import header, maxtext, write
from tests.store.servers import free_port

TIMES = [40.123, 0.3, *(2 + n % 7 / 1000 for n in range(18))]


def log(steps, name="train.log", times=TIMES):
    return write(name, [*header(model_name="m", steps=20), *maxtext(times[:steps])])


def table(values, name="old.csv", case="llama", first=0, hour=""):
    days = (date(2025, 1, 1) + timedelta(first + n) for n in range(len(values)))
    return write(
        name,
        [
            "date,name,value",
            *(f"{day}{hour},{case},{value}" for day, value in zip(days, values, strict=True)),
        ],
    )


def stored(*words):
    return Workspace().find(words)


def medians():
    return [run.summary.step_time.median for run in stored()]


def codes(cli, *arguments, status=0):
    return [note["code"] for note in cli.json("import", *arguments, status=status)["warnings"]]


def rebuild(cli):
    (rundir.home() / "store.db").unlink()
    cli("store", "sync")


@pytest.mark.parametrize("cut", [1, 19])
def test_a_fuller_log_supersedes_the_one_that_was_read_while_the_job_ran(cli, cut):
    for night in range(1, 4):
        cli("import", log(20, times=[night, *TIMES[1:]]), "--time", f"2026-01-0{night}")
    cli("import", log(cut), status=3)
    cli("check", status=1)
    assert codes(cli, log(20)) == ["supersedes"]
    rebuild(cli)
    assert [(run.outcome, run.summary.count) for run in stored()] == [("ok", 20)] * 4
    cli("check")
    assert codes(cli, log(cut)) == ["superseded"]
    assert len(stored()) == 4


def test_a_log_that_goes_on_after_a_preemption_supersedes_the_one_that_ended_there(cli):
    lines = [
        *Path(log(9)).read_text().splitlines(),
        "slurmstepd: error: *** JOB 7 ON n1 CANCELLED DUE TO PREEMPTION ***",
    ]
    cli("import", write("train.log", lines), status=3)
    resumed = [*header(model_name="m", steps=20), *list(maxtext(TIMES))[6:]]
    assert codes(cli, write("train.log", [*lines, *resumed])) == ["supersedes"]
    assert [run.outcome for run in stored()] == ["ok"]


def test_a_cut_copy_that_comes_later_or_ends_inside_a_line_is_the_same_run(cli):
    cli("import", log(20))
    text = Path("train.log").read_text()
    write("train.log.txt", [text[: text.index("completed step: 12") + 33]])
    assert codes(cli, "train.log.txt") == ["supersedes"]
    assert [run.summary.count for run in stored()] == [20]


@pytest.mark.parametrize("other", ["times", "night", "label", "crash"])
def test_another_job_that_wrote_the_same_file_supersedes_nothing(cli, other):
    crash = (
        ["RESOURCE_EXHAUSTED: Out of memory while trying to allocate 1 bytes."] if other == "crash" else []
    )
    write("train.log", [*Path(log(9)).read_text().splitlines(), *crash])
    cli("import", "train.log", "--time", "2026-01-01", status=3)
    options = {"night": ["--time", "2026-01-02"], "label": ["--label", "a=b"]}.get(other, [])
    assert not codes(cli, log(20, times=[41, *TIMES[1:]] if other == "times" else TIMES), *options)
    assert len(stored()) == 2


@pytest.mark.parametrize("rows", [3, 101])
def test_a_corrected_row_supersedes_the_old_one_until_that_is_restored(cli, rows):
    wrong, right = [1.0] * (rows - 1) + [10.0], [1.0] * (rows - 1) + [1.01]
    cli("import", table(wrong))
    assert codes(cli, table(right, "corrected.csv")) == ["supersedes"]
    assert codes(cli, "old.csv") == ["superseded"]
    rebuild(cli)
    assert medians() == right
    assert codes(cli, "old.csv", "--restore") == ["supersedes"]
    rebuild(cli)
    assert medians() == wrong


@pytest.mark.parametrize(
    ("name", "hour", "code", "left"),
    [
        ("old.csv", "", "supersedes", [2]),
        ("b.csv", " 03:00", "supersedes", [2]),
        ("b.csv", "", "same-day", [1, 2]),
    ],
)
def test_a_lone_row_of_a_stored_day_is_a_correction_only_if_something_shows_it(cli, name, hour, code, left):
    cli("import", table([1], hour=hour))
    assert codes(cli, table([2], name, hour=hour)) == [code]
    assert sorted(medians()) == left


@pytest.mark.parametrize("newest_first", [False, True])
def test_rows_of_one_date_keep_the_order_of_their_table_as_it_grows_and_is_corrected(cli, newest_first):
    def imported(values):
        rows = [f"2026-01-0{1 + n // 6},{name},{value}" for n, value in enumerate(values) for name in "ab"]
        found = codes(cli, write("t.csv", ["date,name,value", *(rows[::-1] if newest_first else rows)]))
        assert [run.summary.step_time.median for run in stored("a")] == values
        return found

    values = [1 + n * 7 % 12 / 100 for n in range(12)]
    assert not imported(values[:9])
    assert not imported(values)
    assert imported([*values[:8], 2, *values[9:]]) == ["supersedes"]
    assert not cli.json("import", "t.csv")["added"]


def test_rows_that_were_all_stored_at_midnight_are_not_stored_again_and_can_be_corrected(cli, monkeypatch):
    def day(*values):
        return write("t.csv", ["date,name,value", *(f"2026-01-01,a,{value}" for value in values)])

    with monkeypatch.context() as patch:
        patch.setattr("stepwatch.flows.transfer.foreign.in_turn", lambda time, _: time)
        cli("import", day(1, 2, 2, 3))
    assert not cli.json("import", "t.csv")["added"]
    assert codes(cli, day(1, 2, 2, 4)) == ["supersedes"]
    assert sorted(medians()) == [1, 2, 2, 4]


def test_repeats_other_commits_and_other_metrics_correct_nothing(cli):
    rows = ["date,name,value,commit,metric", "2026-01-01,a,1,c1,step_time"]
    cli("import", write("t.csv", rows))
    assert not codes(cli, write("t.csv", [*rows, "2026-01-01,a,2,c1,step_time"]))
    assert not codes(cli, write("t.csv", [rows[0], "2026-01-01,a,3,c2,step_time"]))
    assert not codes(cli, write("t.csv", [rows[0], "2026-01-01,a,0.4,c1,mfu"]))
    assert len(stored()) == 4


def test_a_removed_run_stays_out_of_an_artifact_another_home_and_a_copy(cli, monkeypatch):
    good, bad = make_run(), make_run(9, 1)
    Workspace("team.db").save([good, bad])
    write(rundir.path_of(bad.id) / "logs/0.log", ["what it printed"])
    shutil.copy("team.db", "backup.db")
    shutil.copytree(rundir.home(), "other")
    shutil.make_archive("artifact", "zip", rundir.home() / "runs")
    monkeypatch.setenv("STEPWATCH_STORE", "team.db")
    cli("store", "remove", bad.id, "--yes")
    assert codes(cli, "artifact.zip") == ["removed"]
    assert not rundir.path_of(bad.id).exists()
    cli("store", "copy", "team.db", "--store", "backup.db")
    monkeypatch.setenv("STEPWATCH_HOME", "other")
    cli("store", "sync")
    assert [run.id for run in Workspace("team.db").find()] == [good.id]
    assert cli.json("import", "artifact.zip", "--restore")["added"] == [bad.id]
    assert cli.json("export", "csv", "--columns", "valid")["text"] == "valid\n1\n1\n"


@pytest.mark.parametrize("rows", [2, 101])
def test_a_mistaken_import_is_undone_by_removing_it_and_importing_with_other_options(cli, rows):
    cli("import", table([1] * rows))
    cli("store", "remove", "llama", "--yes")
    assert not list(rundir.home().glob("runs/packs/*"))
    assert (codes(cli, "old.csv"), stored()) == (["removed"], [])
    assert not codes(cli, "old.csv", "--branch", "dev")
    rebuild(cli)
    assert [run.context.branch for run in stored()] == ["dev"] * rows
    cli("check")


def test_what_was_removed_from_one_store_counts_in_the_one_that_it_was_meant_for(cli):
    cli("import", table([1]))
    cli("store", "remove", "llama", "--yes")
    cli("import", "old.csv", "--store", "team.db")
    cli("store", "sync", "--store", "team.db")
    assert cli("export", "csv", "--columns", "valid", "--store", "team.db").stdout == "valid\n1\n"


@pytest.mark.parametrize("exported", [False, True])
def test_renaming_stored_rows_says_that_it_does_not(cli, exported):
    cli("import", table([1, 2]))
    if exported:
        cli("export", "csv", "-o", "old.csv")
    result = cli("import", "old.csv", "--rename", "llama=vicuna")
    assert "`was: [llama]`" in result.stderr
    assert "Added 0 runs; 2 already stored" in result.stderr
    assert "vicuna" not in result.stdout
    assert [run.name for run in stored()] == ["llama"] * 2
    cli("store", "remove", "llama", "--yes")
    cli("import", "old.csv", "--rename", "llama=vicuna")
    assert [run.name for run in stored()] == ["vicuna"] * 2


def test_other_facts_for_stored_rows_are_not_shown_as_if_they_were_stored(cli):
    cli("import", table([1]))
    found = cli.json("import", "old.csv", "--accelerator", "H100")
    assert ([note["code"] for note in found["warnings"]], found["runs"][0]["facts"]) == (
        ["stored-otherwise"],
        {},
    )


def described():
    return [(run.outcome, run.suspects["jax"], run.facts["accelerator"]) for run in stored()]


def one_row(row):
    return write("t.csv", ["date,name,value,status,jax,accelerator,note", f"2026-01-01,llama,{row}"])


@pytest.mark.parametrize(
    "row", ["1.5,oom,0.8.1,H100", ",oom,0.8.1,H100", "1.5,ok,0.8.2,H100", "1.5,ok,0.8.1,MI300X"]
)
def test_a_corrected_status_suspect_or_accelerator_supersedes_as_a_figure_does(cli, row):
    first, again = "1.5,ok,0.8.1,H100", "1.5,ok,0.9,MI355X" if row[0] == "1" else "1.5,hung,0.8.1,H100"
    cli("import", one_row(first))
    assert not codes(cli, one_row(f"{first},a new note"))
    for each in (row, again):
        assert codes(cli, one_row(each), status=None) == ["supersedes"]
        assert not codes(cli, "t.csv", status=None)
        assert codes(cli, one_row(first)) == ["superseded"]
        rebuild(cli)
        assert described() == [tuple(each.split(",")[1:])]


def test_a_row_that_is_rewritten_whole_supersedes_and_another_tables_row_does_not(cli):
    def imported(*cells):
        rows = (f"2026-01-0{day},a,{each}" for day, each in enumerate(cells, 1))
        return codes(cli, write("t.csv", ["date,name,value,jax", *rows]))

    imported("1,old", "2,old", "3,old")
    assert imported("1,old", "2.1,new", "3,old") == ["supersedes"]
    imported("4,other")
    imported("4,other", "5,other")
    assert sorted(medians()) == [1, 2.1, 3, 4, 5]


def test_a_corrected_run_that_was_set_aside_stays_so(cli):
    cli("import", table([1, 9]))
    cli("invalidate", stored()[-1].id, "--reason", "a bad node")
    cli("import", table([1, 8]))
    rebuild(cli)
    assert (medians(), cli("export", "csv", "--columns", "valid").stdout) == ([1, 8], "valid\n1\n0\n")


@pytest.mark.parametrize("then", [("store", "sync"), ("import", "newest.csv")])
def test_a_correction_while_the_store_is_down_is_made_when_it_is_back(cli, monkeypatch, then):
    monkeypatch.setenv("STEPWATCH_STORE", "team.db")
    cli("import", table([1, 15, 15]), log(9), status=3)
    Path("team.db").rename("away")
    Path("team.db").mkdir()
    assert "store sync" in cli("import", table([1, 2, 2]), log(20), status=4).stderr
    Path("team.db").rmdir()
    Path("away").rename("team.db")
    table([1, 2, 3], "newest.csv")
    cli(*then)
    cli("store", "sync")
    *rows, of_log = Workspace("team.db").find()
    assert [run.summary.step_time.median for run in rows] == [1, 2, 3 if "import" in then else 2]
    assert of_log.outcome == "ok"


@pytest.mark.parametrize("refused", ["__init__", "write"])
def test_check_delivers_an_import_that_the_store_did_not_take(cli, monkeypatch, refused):
    def refuse(*_, **__):
        raise ServiceError("refused")

    cli("import", table([1] * 12))
    with monkeypatch.context() as patch:
        patch.setattr(Database, refused, refuse)
        cli("import", table([1] * 12 + [2, 2]), log(20), status=4)
        if refused == "write":
            assert "lacks 3 runs" in cli("check").stderr
    assert len(cli.json("check", status=1)["verdicts"]) == 2


def test_rows_of_one_run_in_long_form_become_one_run(cli):
    figures = [("step_time", 2), ("mfu", 0.4), ("step_time", 3), ("tokens_per_second", 9), ("mfu", 0.3)]
    heads, *rows = ["date,name,metric,value", *(f"2026-01-01,a,{name},{value}" for name, value in figures)]
    for row in (rows[0], rows[1]):  # a run for each row, as earlier releases stored them
        cli("import", write("t.csv", [heads, row]))
    assert codes(cli, write("t.csv", [heads, *rows])) == ["supersedes"]
    assert sorted((run.summary.step_time.median, run.summary.metrics) for run in stored()) == [
        (2, {"mfu": 0.4, "tokens_per_second": 9}),
        (3, {"mfu": 0.3}),
    ]
    assert not cli.json("import", write("t.csv", [heads, *sorted(rows, key=lambda row: row[13])]))["added"]


def test_good_logs_are_stored_and_bad_ones_named(cli):
    Path("empty.log").touch()
    Path("cut.log.gz").write_bytes(b"\x1f\x8b\x08 cut")
    Path("cut.zip").write_bytes(b"PK\x03\x04 cut")
    bad = ["empty.log", "cut.log.gz", "cut.zip", "missing.log"]
    said = cli("import", *bad, log(20), status=2).stderr
    assert ([name for name in bad if name in said], len(stored())) == (bad, 1)


def test_a_row_has_the_id_that_format_1_gave_it(cli):
    rows = ["date,name,value,accelerator,label.a", *["2026-01-01,llama,1.5,MI300X,b"] * 2]
    assert sorted(cli.json("import", write("t.csv", rows))["added"]) == [
        "8e203d522e1cbd89",
        "fdc51641673301ae",
    ]


@pytest.fixture
def streamed(monkeypatch):
    """Sizes at which a few hundred rows are a long table."""
    monkeypatch.setattr(packs, "RUNS", 120)
    monkeypatch.setattr(tables, "_LONG_TEXT", 100)
    monkeypatch.setattr(tables, "_BLOCK", 64)


def test_a_long_table_takes_few_files_grows_by_its_new_rows_and_travels(cli, streamed, monkeypatch):
    values = [1 + n / 1000 for n in range(250)]
    assert "Added 249 runs" in cli("import", table([*values[:100], "fast", *values[101:]]), status=2).stderr
    assert sum(path.is_file() for path in rundir.home().glob("runs/**/*")) == 4
    assert "Added 2 runs; 249 already" in cli("import", table([*values, 2])).stderr
    assert sum(len(packs.read(path)) for path in packs.found_in(packs.own_folder())) == 251
    documents = [run_to_json(run) for run in stored()]
    rebuild(cli)
    assert [run_to_json(run) for run in stored()] == documents
    shutil.make_archive("artifact", "zip", rundir.home() / "runs")
    monkeypatch.setenv("STEPWATCH_HOME", "elsewhere")
    cli("import", "artifact.zip")
    rebuild(cli)
    assert [run_to_json(run) for run in Workspace().load()] == documents


def test_a_long_table_with_a_late_mistake_in_its_quotes_or_options_stores_nothing(cli, streamed):
    lines = Path(table([1] * 250)).read_text().splitlines()
    assert ":252: a quote" in cli("import", write("t.csv", [*lines, '2026-01-01,"a,1']), status=2).stderr
    assert (
        "would merge"
        in cli("import", write("t.csv", [*lines, "2026-01-01,a,1"]), "--name", "x", status=2).stderr
    )
    assert not rundir.home().exists()


def test_a_long_table_reaches_the_home_whole_while_the_store_is_down(cli, streamed):
    down = f"mysql://ci@127.0.0.1:{free_port()}/perf"
    assert "Nothing is lost" in cli("import", table([1] * 250), "--store", down, status=4).stderr
    assert cli.json("store", "sync")["added"] == 250


def test_a_damaged_pack_is_named_and_the_others_are_delivered(cli, streamed):
    cli("import", table([1] * 240))
    (rundir.home() / "store.db").unlink()
    os.truncate(damaged := packs.found_in(packs.own_folder())[0], 200)
    assert f"{damaged}: damaged pack" in cli("store", "sync", status=2).stderr
    assert len(stored()) == 120


def test_columns_of_settings_keep_their_keys_and_join_rows_that_were_stored_without_the_dot(cli):
    def rows(headings, value):
        return write("old.csv", [f"date,name,value,{headings}", f"2025-01-01,llama,{value},full,-x,0.8"])

    cli("import", rows("setting_remat,env_xla_flags,jax_version", 1))
    dotted = "Setting.remat,env.XLA_FLAGS,jax.version"
    assert cli.json("import", rows(dotted, 1))["added"] == []
    cli("import", rows(dotted, 2))
    [run] = stored()
    assert run.suspects == {"setting.remat": "full", "env.XLA_FLAGS": "-x", "jax_version": "0.8"}


def test_a_suite_is_given_by_its_name_or_its_file(cli):
    write("perf.yaml", ["{name: nightly, benchmarks: [{name: llama, command: x}]}"])
    cli("import", table([1]), "--suite", "perf.yaml")
    assert cli.json("import", table([1]), "--suite", "nightly")["added"] == []
    assert "other.yaml" in cli("import", table([1]), "--suite", "other.yaml", status=2).stderr
