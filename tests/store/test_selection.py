from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepwatch import rundir
from stepwatch.errors import UserError
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.model.run import Context
from stepwatch.model.series import identity, title
from stepwatch.store.selection import parse
from stepwatch.text import printable
from tests.builders import FACTS, make_run

MAIN = Context(branch="main", commit="c0ffee12")
RUNS = [
    make_run(night=0, id="aaaa01", labels={"jax": "0.8.2", "batch": "8"}, context=MAIN),
    make_run(night=1, id="aaaa02", labels={"jax": "0.9.1", "batch": "8"}, context=Context(branch="Main")),
    make_run(night=2, id="bbbb03", name="gemma", outcome="oom", facts={}, suspects={"jax": "0.8.2"}),
    make_run(night=3, id="cccc04", name="gemma", facts=FACTS | {"per_device_batch_size": 4.0}, context=MAIN),
    make_run(night=4, id="dddd05", name="bbbb", suite=None, labels={"branch": "x"}, trial="ab"),
]


@pytest.fixture(autouse=True)
def stored(isolated):
    Workspace().save(RUNS)


@pytest.mark.parametrize(
    ("text", "nights"),
    [
        ("", "01234"),
        ("llama", "01"),
        ("ll*,gemma", "0123"),
        ("cccc", "3"),
        ("cccc04,aaaa01", "03"),
        ("bbbb", "4"),  # a name outranks the beginning of an id
        ("bbbb0", "2"),
        ("jax=0.8.2", "02"),
        ("jax=0.8.2,jax=0.9.*", "012"),
        ("llama[jax=0.9.1,batch=8]", "1"),
        ("llama[jax=0.9.1],since=2026-01-03", ""),
        ("branch=main", "03"),
        ("branch=", "24"),
        ("label.branch=x", "4"),
        ("outcome!=ok", "2"),
        ("suite=nightly, trial=", "0123"),
        ("global_batch_size=8,gemma", "3"),
        ("per_device_batch_size=4", "3"),
        ("commit=c0ff*", "03"),
        ("since=2026-01-02,until=2026-01-04", "123"),
        ("until=2026-01-02T03:30+01:00", "0"),
        ("latest", "0134"),
        ("commit=c0ffee1", "03"),
        ("gemma,outcome=oom,latest=1", "2"),
        ("gemma,latest=2", "23"),
        ("'; DROP TABLE stepwatch_runs; --", ""),
    ],
)
def test_selects(text, nights):
    assert [run.id for run in Workspace().find([text])] == [RUNS[int(night)].id for night in nights]


def test_an_age_counts_back_from_now(monkeypatch):
    monkeypatch.setattr(rundir, "now", lambda: RUNS[4].time)
    assert [run.id for run in Workspace().find(["since=36h"])] == ["cccc04", "dddd05"]


def test_pages_skip_and_repeat_nothing_among_runs_of_one_moment():
    tied = [replace(RUNS[0], id=f"e{n:03}", name="tied", suspects={"odd": str(n % 2)}) for n in range(30)]
    Workspace().save(tied)
    assert [run.id for run in Workspace().find(["odd=1"], limit=12)] == [run.id for run in tied[7::2]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("aaaa", "Several run ids begin with aaaa: aaaa01, aaaa02"),
        ("outcome=okk", "Did you mean 'ok'"),
        ("latest=0", "count of runs"),
        ("since=monday", "needs a date"),
        ("=3", "is not NAME"),
        ("lama", "Did you mean 'llama'"),
        ("brnch=main", "Did you mean 'branch'"),
    ],
)
def test_mistakes_are_explained(text, message):
    with pytest.raises(UserError, match=message):
        Workspace().load([text])


def test_an_older_import_is_not_the_latest_of_its_case():
    Workspace().save([make_run(night=-1, id="eeee06", name="gemma", suite=None)])
    assert [run.id for run in Workspace().find(["gemma,latest=2"])] == ["bbbb03", "cccc04"]
    assert Workspace().find(["gemma,latest=3"])[0].id == "eeee06"


SIGNS = st.text("ab=,[]*!( \n", min_size=1, max_size=4).filter(lambda text: text == text.strip())


@given(st.lists(st.tuples(SIGNS, st.dictionaries(SIGNS, SIGNS, max_size=2)), min_size=1, max_size=4))
def test_any_printed_name_selects_its_case_and_no_other(cases):
    identities = [identity(make_run(name=name, labels=labels)) for name, labels in cases]
    titles = [title(*case) for case in cases]
    for name in titles:
        selection = parse(f"{printable(name)},latest=7", cases=titles)
        is_meant = [name in (other, case[0]) for other, case in zip(titles, cases, strict=True)]
        assert [selection.names(each) for each in identities] == is_meant
        assert (selection.latest, selection.wanted, selection.unwanted) == (7, {}, {})


@pytest.mark.parametrize(
    ("name", "labels"),
    [("lr=3e-4", {}), ("a,b", {}), ("moe[8x7b]", {}), ("gpt", {"mesh": "[2,4]", "flags": "x=1,y=2"})],
)
def test_what_check_prints_can_be_pasted_into_every_command(cli, name, labels):
    for devices in (4, 8):
        facts = FACTS | {"devices": devices}
        Workspace().save([make_run(night=n, name=name, labels=labels, facts=facts) for n in range(3)])
    printed = title(name, labels)
    first, second = (verdict["name"] for verdict in cli.json("check", printed)["verdicts"])
    assert {first, second} == {f"{printed} (devices={devices})" for devices in (4, 8)}
    assert len(cli.json("check", first)["verdicts"]) == 1
    assert len(cli.json("compare", f"{first},latest", first)["verdicts"]) == 1
    assert cli.json("export", "csv", printed, "--columns", "name")["text"].count(name) == 6
    assert len(cli.json("mute", first, "--until", "1d", "--reason", "flaky")["cases"]) == 1
    assert len(cli.json("invalidate", second, "--reason", "disturbed")["runs"]) == 3
    assert len(cli.json("store", "remove", f"{printed},gemma")["runs"]) == 8
