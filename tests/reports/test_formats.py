"""Markdown, JUnit, and what is printed inside GitHub Actions."""

import json
import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree as ET

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from stepwatch.analysis.verdicts.groups import regressions_in
from stepwatch.model.run import Note
from stepwatch.model.verdict import Finding, Suspect, verdict_of
from stepwatch.reports.ci.alerts import verdict_annotations
from stepwatch.reports.ci.junit import junit
from stepwatch.reports.ci.markdown import verdicts_markdown
from stepwatch.text import inert, printable
from tests.builders import make_run
from tests.reports.fleet import NASTY, crashed, nasty, slowed, trained, with_profiles
from tests.verdicts.nights import nights, store

PIECES = [
    *"`|\\ \n\r*_~$[]<>&#:@a1\x00\ud800\uffff",
    "</script>",
    "@name",
    "::error::",
    "##[",
    "www.e.test",
    "GH-1",
]
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join)
GFM = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def regression(text):
    finding = Finding(check="speed", kind="regressed", change=0.05, reasons=(Note("speed", f"so {text}"),))
    suspects = (Suspect(text, None, text, "https://git.example/a)b c"),)
    return replace(verdict_of(text, [finding]), suspects=suspects)


def with_incidents(*verdicts):
    return verdicts, regressions_in(verdicts)


def spans(markdown):
    return [span for token in GFM.parse(markdown) for span in token.children or ()]


def commands(output):
    """The lines that the runner would obey."""
    lines = re.sub(r"(?s)::stop-commands::(\w+)\n.*?\n::\1::\n", "", output).splitlines()
    return [line for line in lines if line.lstrip().startswith("::") or "##[" in line]


@pytest.fixture
def summary(monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    return Path("summary.md")


def test_markdown_gives_the_verdict_then_a_table_then_folded_details(cli, keep):
    slowed()
    keep(nights([1.0] * 15, name="steady"))
    text = cli("report", "--markdown", "-").stdout
    assert re.match(
        r"### 🔴 Regressed: `llama` is (19|20)\.\d% slower; suspect: `jax` `0.0.1` → `0.0.2`\n", text
    )
    seen, folded = text.split("<details>", 1)
    assert "| `steady` | ✅ unchanged |" in seen
    assert "| tokens/s per device |" in seen
    assert "| `jax` | `0.0.1` | `0.0.2` |" in folded
    assert cli("report", "steady", "--markdown", "-").stdout.startswith("### ✅ No regression in 1 case\n")


def test_too_little_evidence_is_not_shown_as_a_pass(cli, keep):
    keep([make_run()])
    text = cli("report", "--markdown", "-").stdout
    assert text.startswith("### 🟡 Inconclusive")
    assert "A verdict needs 7 good runs of a case: make 6 more" in text
    store([crashed(make_run(name="broken"))])
    assert "2 cases could not be judged, 1 for a failed run\n" in cli("report", "--markdown", "-").stdout


def test_markdown_gives_throughput_and_mfu(cli, keep):
    [run] = keep([trained("llama3_8b", 0, 1.9)])
    headings, _, row = (line for line in cli("report", "--markdown", "-").stdout.splitlines() if "|" in line)
    rate, mfu = (run.summary.metrics[name] for name in ("tokens_per_second_per_device", "mfu"))
    assert headings.endswith("| tokens/s per device | MFU |")
    assert row.endswith(f"| {rate:,.0f} | {mfu:.1%} |")


@given(TEXTS)
def test_any_text_stays_text_in_markdown(text):
    markdown, plain = (verdicts_markdown(*with_incidents(regression(each))) for each in (text, "a"))
    assert [token.type for token in GFM.parse(markdown)] == [token.type for token in GFM.parse(plain)]
    found = spans(markdown)
    assert [span.type for span in found if span.type not in ("text", "code_inline")] == [
        "link_open",
        "link_close",
    ]
    assert [span.content for span in found].count(printable(text)) >= 4
    assert not any(
        re.search(r"[@#$<]|www\.|GH-1|:\w+:", span.content) for span in found if span.type == "text"
    )
    assert not commands(markdown)


def test_thousands_of_cases_fit_a_comment_and_the_worst_stay():
    verdicts = [regression(f"{n} {'語' * 300}") for n in range(3000)]
    text = verdicts_markdown(*with_incidents(*verdicts))
    assert 30_000 < len(text.encode()) <= 65_000
    assert "`0 語" in text.splitlines()[0]
    assert text.count("<details>") == text.count("</details>")
    assert re.search(r"And 2,9\d\d more cases", text)
    lines = list(verdict_annotations(*with_incidents(*verdicts)))
    assert len(lines) == 10
    assert "and 2%2C991 more" in lines[-1]


def test_junit_tells_regressions_from_broken_and_unjudged_cases(cli):
    slowed()
    store([*nights([1.0] * 15, name="steady"), make_run(name="new"), crashed(make_run(name="broken"))])
    cli("report", "--junit", "out/junit.xml")
    suite = ET.parse("out/junit.xml").find("testsuite")
    tags = {case.get("name"): case[0].tag for case in suite}
    assert tags == {"llama": "failure", "steady": "system-out", "new": "skipped", "broken": "error"}
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == ["4", "1", "1", "1"]
    assert "jax: 0.0.1 → 0.0.2" in suite.find("testcase/failure").text


@given(TEXTS)
def test_any_text_stays_text_in_junit_and_in_logs(text):
    (case,) = ET.fromstring(junit([regression(text)], []).encode()).iter("testcase")
    assert case.get("name") == printable(text).replace("\uffff", "\ufffd")
    assert not commands(printable(text))
    assert not commands(inert(text))
    (line,) = verdict_annotations(*with_incidents(regression(text)))
    assert re.fullmatch(r"::error title=[^:,\r\n]+::[^\r\n]+", line)


@pytest.mark.parametrize("words", [(), ("--markdown", "-", "--json"), ("--html", "file"), ("--html", "mine")])
def test_bad_usage_is_refused_and_nothing_is_overwritten(cli, words):
    slowed()
    Path("mine").mkdir()
    for path in ("file", "mine/index.html"):
        Path(path).write_text("mine")
    cli("report", *words, status=2)
    assert Path("file").read_text() == Path("mine/index.html").read_text() == "mine"


def test_check_and_compare_write_the_summary_and_annotations_unasked(cli, summary):
    runs = slowed()
    for words in (("check",), ("compare", runs[0].id, runs[-1].id)):
        result = cli(*words, "--json", status=1)
        assert json.loads(result.stdout)["verdicts"][0]["verdict"] == "regressed"
        (line,) = commands(result.output)
        assert re.match(r"::error title=llama is [\d.]+%25 slower::.*%0A• jax: 0.0.1 → 0.0.2", line)
    assert summary.read_text().count("### 🔴 Regressed") == 2


def test_a_full_or_unwritable_summary_only_warns(cli, summary):
    store([make_run()])
    summary.write_bytes(b"x" * (2**20 - 10))
    assert "1 MiB" in cli("check").stderr
    assert summary.stat().st_size == 2**20 - 10
    summary.unlink()
    summary.mkdir()
    assert "was not written" in cli("check").stderr


def test_outside_actions_nothing_is_published(cli, summary, monkeypatch):
    monkeypatch.delenv("GITHUB_ACTIONS")
    slowed()
    assert not commands(cli("check", status=1).output)
    assert not summary.exists()


def test_a_run_is_published_and_its_output_is_no_command(cli, summary):
    script = "echo '::error::mine'; echo 'RuntimeError: CUDA out of memory ##[error]@octocat'; exit 1"
    Path("suite.yaml").write_text(json.dumps({"name": "s", "benchmarks": [{"name": "b", "command": script}]}))
    result = cli("run", "--live-output", "--json", status=3)
    assert json.loads(result.stdout)["runs"][0]["outcome"] == "oom"
    assert "::error::mine" in result.stderr
    assert [line[:21] for line in commands(result.output) if "::warning title=b" not in line] == [
        "::error title=b::oom:"
    ]
    assert summary.read_text().startswith("### 🔴 1 of 1 run went wrong")
    assert "@octocat" in summary.read_text()
    assert not any("@" in span.content for span in spans(summary.read_text()) if span.type == "text")
    assert not commands(cli("run", "--dry-run").output)


def test_no_other_output_is_a_command(cli, summary):
    run = nasty()[-1]
    for words in (("runs",), ("show", run.id), ("report", "--markdown", "-"), ("report", "--junit", "-")):
        assert not commands(cli(*words).output)
    assert not commands(cli("analyze", f"gone\n{NASTY}", status=2).output)
    as_json = cli("show", run.id, "--json")
    assert not commands(as_json.output)
    assert json.loads(as_json.stdout)["runs"][0]["name"] == NASTY
    assert [line[:14] for line in commands(cli("check", status=1).output)] == ["::error title="] * 2


def test_an_incident_shows_its_profiles(cli):
    with_profiles()
    text = cli("report", "--markdown", "-").stdout
    assert "| `gemm` |  | 100.000 | 300.000 | +200.000 |" in text
    assert "+100.000 ms of the change is not in the devices' work" in text
