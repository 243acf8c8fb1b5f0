"""Verdicts and runs for a pull request or a job summary: the answer first, a table, the rest folded.

Users' text goes in code spans. GitHub finds mentions, issue numbers and emoji after it has undone backslash
escapes, so nothing else keeps `@name` from notifying someone.
"""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from urllib.parse import quote

from stepwatch.analysis.views.period import Gain, Period
from stepwatch.model.headlines import is_over, predicate, subject_of
from stepwatch.model.incident import Incident
from stepwatch.model.metrics import METRICS, Metric
from stepwatch.model.profile import Difference, TimeChange
from stepwatch.model.run import Note, RunInfo
from stepwatch.model.series import title
from stepwatch.model.verdict import Kind, Suspect, Verdict
from stepwatch.reports.headline import Headline, NextStep, Quoted, full_subject, headline_of, open_incidents
from stepwatch.reports.incidents import how_it_ended, page_of, profiled, reasons_of, why
from stepwatch.reports.ranks import of_runs
from stepwatch.reports.spending import spending_text
from stepwatch.reports.terminal.profiles import largest
from stepwatch.reports.terminal.verdicts import abbreviated, figure_cells, legend, tally, telling_reasons
from stepwatch.text import count, printable, quantity, shortened

LIMIT = 65_000
"""Bytes. A comment may have 65,536 characters, and a job summary 1 MiB."""
_OPEN_ROWS, _KERNELS, _SUSPECTS, _REASONS = 15, 5, 20, 6
_GAIN_SUSPECTS = 2
_LONGEST_NAME, _LONGEST_SENTENCE = 200, 600
_PLAIN_WORD = re.compile(r"(?!.*www\.|.*gh-\d)[-+±(]*(?:[^\W_]|[-.,;%()/'=×→…])*:?", re.IGNORECASE)
_SIGNS: dict[Kind, str] = {
    "regressed": "🔴",
    "incomparable": "⚪",
    "inconclusive": "🟡",
    "improved": "🟢",
    "unchanged": "✅",
}


def verdicts_markdown(
    verdicts: Sequence[Verdict],
    incidents: Sequence[Incident],
    sides: tuple[str, str] = ("baseline", "latest"),
    warnings: Sequence[Note] = (),
    link: str | None = None,
    newest: Mapping[str, RunInfo] | None = None,
    steps: Sequence[NextStep] = (),
    dashboard: str | None = None,
    period: Period | None = None,
) -> str:
    """The verdicts come worst first, and the least important are left out where they would not fit.

    `newest` has, by series, the good runs whose figures stand beside the verdicts.
    """

    def blocks(most: int) -> Iterator[str]:
        yield f"### {_headline(headline_of(verdicts, incidents, warnings))}"
        if verdicts:
            counts = "; ".join(filter(None, [tally(verdicts), open_incidents(incidents)]))
            yield f"{counts}. Figures are {prose(legend(verdicts))}."
        yield from (f"**Warning:** {prose(note.message)}" for note in warnings)
        yield from (f"**Next:** {step.text} {code(step.command)}" for step in steps)
        yield from _period(period, verdicts, most) if period else ()
        shown = verdicts[:most]
        notable = min(sum(v.verdict != "unchanged" for v in shown), _OPEN_ROWS)
        in_view = len(shown) if len(shown) <= _OPEN_ROWS // 2 else notable
        yield _verdicts_table(shown[:in_view], sides, newest or {})
        for position, incident in enumerate(incidents[:most], 1):
            heading = (
                f"Incident {incident.id or position}" if incident.id or len(incidents) > 1 else "What changed"
            )
            yield from _why(incident, among_others=True)
            yield _folded(heading, *_incident(incident, most))
            yield _link(f"Incident {incident.id} on the dashboard", page_of(incident, dashboard))
        others = [v for v in shown if v.verdict != "regressed"]
        yield _folded("Notes on the other cases", _reasons(others))
        yield _folded(
            tally(shown[in_view:]).capitalize(), _verdicts_table(shown[in_view:], sides, newest or {})
        )
        yield _left_out(len(verdicts) - len(shown), "case")
        yield " · ".join(
            filter(None, [_link("Logs and the full report", link), _link("Dashboard", dashboard)])
        )

    listed = max(map(len, (period.closed, period.still_open, period.gains))) if period else 0
    return _fitted(blocks, max(len(verdicts), listed))


def incident_markdown(incident: Incident, dashboard: str | None = None, store: str | None = None) -> str:
    """The body of its GitHub issue. `store` is named in the command, for those who have not set it."""
    command = shlex.join(["stepwatch", "incident", incident.id, *(["--store", store] if store else [])])

    def blocks(most: int) -> Iterator[str]:
        yield f"{code(subject_of(incident))} {prose(predicate(incident))}."
        yield from _why(incident)
        about = {
            "State": how_it_ended(incident),
            "Began": f"{incident.began:%Y-%m-%d}",
            "Owner": incident.owner,
        }
        yield "\n".join(f"- {name}: {prose(text)}" for name, text in about.items() if text)
        yield from _incident(incident, most)
        yield "\n".join(
            f"- Note by {code(note.who or 'unknown')}: {prose(note.text)}" for note in incident.notes[-most:]
        )
        yield _link("See it on the dashboard", page_of(incident, dashboard))
        yield (
            "This issue closes when the incident is fixed. To accept the change instead, say why in a comment and "
            f"close the issue as not planned. Its assignee owns the incident. For more: {code(command)}"
        )

    return _fitted(blocks, max(len(incident.hits), len(incident.notes)))


def runs_markdown(runs: Sequence[RunInfo]) -> str:
    """The figures of some runs, those that went wrong first."""
    ordered = sorted(runs, key=lambda run: run.outcome == "ok")
    bad = sum(run.outcome != "ok" for run in runs)

    def blocks(most: int) -> Iterator[str]:
        total, shown = count(len(runs), "run"), ordered[:most]
        yield f"### 🔴 {bad:,} of {total} went wrong" if bad else f"### ✅ {total} ended well"
        metrics = _headline_metrics(shown)
        headings = ["run", "outcome", "steps", *(prose(str(metric.headline)) for metric in metrics)]
        yield markdown_table(
            headings, "ll".ljust(len(headings), "r"), (_run_row(run, metrics) for run in shown)
        )
        yield _folded("Diagnoses and warnings", "\n".join(line for run in shown for line in _remarks(run)))
        yield _left_out(len(runs) - len(shown), "run")

    return _fitted(blocks, len(runs))


def code(text: str) -> str:
    """Any text as a code span on one line."""
    text = printable(shortened(text, _LONGEST_NAME)) or " "
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    pad = " " * (text.strip(" ") != "" and (text[0] in "` " or text[-1] in "` "))
    return f"{fence}{pad}{text}{pad}{fence}"


def prose(text: str) -> str:
    """A sentence that may quote users' text: any word that could mean something to GitHub becomes code."""
    words = printable(shortened(text, _LONGEST_SENTENCE)).split()
    return " ".join(word if _PLAIN_WORD.fullmatch(word) else code(word) for word in words)


def _fitted(blocks: Callable[[int], Iterable[str]], most: int) -> str:
    most = min(most, LIMIT // 50)  # no row is shorter
    while True:
        text = "\n\n".join(filter(None, blocks(most))) + "\n"
        if len(text.encode()) <= LIMIT or not most:
            return text
        most = most * 3 // 4


def _headline(headline: Headline) -> str:
    """Only a finding names a user's metric among stepwatch's own words, and `prose` sees to that."""
    parts = (code(part.text) if isinstance(part, Quoted) else _padded_prose(part) for part in headline.parts)
    return f"{_SIGNS[headline.kind]} {''.join(parts)}"


def _padded_prose(text: str) -> str:
    return text.replace(text.strip(), prose(text), 1) if text.strip() else text


def _period(period: Period, verdicts: Sequence[Verdict], most: int) -> Iterator[str]:
    """Each incident is listed once, under what it is now."""
    counts = [
        f"{count(len(period.opened), 'incident')} opened",
        f"{len(period.closed):,} closed",
        f"{len(period.still_open):,} still open",
        count(len(period.gains), "gain"),
    ]
    cost = f" The runs took {spending_text(period.spending)}." if period.spending else ""
    yield f"**Since {period.since:%Y-%m-%d}:** {', '.join(counts)}.{cost}"
    lists = {
        "Still open": [_incident_item(each, verdicts) for each in period.still_open],
        "Closed": [_incident_item(each, verdicts) for each in period.closed],
        "Gains": [_gain_item(each) for each in period.gains],
    }
    for heading, items in lists.items():
        if items:
            yield "\n".join([f"**{heading}**\n", *items[:most]])
            yield _left_out(len(items) - most, "line")


def _incident_item(incident: Incident, verdicts: Sequence[Verdict]) -> str:
    parts = [f"incident {incident.id}", f"opened on {incident.opened:%Y-%m-%d}"]
    if incident.closed or incident.muted_until:
        parts.append(prose(how_it_ended(incident)))
    if incident.owner or not incident.closed:
        parts.append(f"owner {code(incident.owner)}" if incident.owner else "no owner")
    if incident.ticket:
        parts.append(_link("ticket", incident.ticket) or f"ticket {code(incident.ticket)}")
    title = f"{code(full_subject(incident, verdicts))} {prose(predicate(incident, is_over(incident)))}"
    return f"- {title}: {', '.join(parts)}"


def _gain_item(gain: Gain) -> str:
    change = gain.change
    size = "" if change.change is None else f"{-change.change:.1%} "
    how = "faster" if change.is_speed else f"better in {code(change.metric)}"
    causes = "".join(
        "; {} {} → {}".format(*_suspect_row(each, "")[:3]) for each in gain.suspects[:_GAIN_SUSPECTS]
    )
    return f"- {code(gain.case)} got {size}{how} on {gain.began:%Y-%m-%d}{causes}"


def _verdicts_table(
    verdicts: Sequence[Verdict], sides: tuple[str, str], newest: Mapping[str, RunInfo]
) -> str:
    """With the newest run's other headline figures, such as its throughput and MFU."""
    runs = [newest.get(str(verdict.series)) for verdict in verdicts]
    metrics = [metric for metric in _headline_metrics(filter(None, runs)) if not metric.is_step_time]

    def row(verdict: Verdict, run: RunInfo | None) -> list[str]:
        failed = prose(", ".join(verdict.failed))
        checks = f" ({failed})" if verdict.failed not in ((), ("speed",)) else ""
        checks = " (run failed)" if verdict.went_wrong else " (muted)" if verdict.muted else checks
        state = f"{_SIGNS[verdict.verdict]} {verdict.verdict}{checks}"
        return [code(verdict.name), state, *map(prose, figure_cells(verdict)), *_figures(run, metrics)]

    headings = [
        "case",
        "verdict",
        *sides,
        "change",
        "interval",
        "runs",
        *(prose(str(m.headline)) for m in metrics),
    ]
    return markdown_table(headings, "ll".ljust(len(headings), "r"), map(row, verdicts, runs))


def _headline_metrics(runs: Iterable[RunInfo]) -> list[Metric]:
    """Those that any of some runs tells, in the order of the table of metrics."""
    told = {
        name: metric
        for run in runs
        for name, metric in run.metric_table.items()
        if metric.headline and run.summary.value_of(name) is not None
    }
    return [told[name] for name in {**METRICS, **told} if name in told]


def _figures(run: RunInfo | None, metrics: Sequence[Metric]) -> Iterator[str]:
    """A rate's heading has its unit."""
    for metric in metrics:
        value = run.summary.value_of(metric.name) if run else None
        yield prose(quantity(value, "" if str(metric.headline).startswith(metric.unit) else metric.unit))


def _why(incident: Incident, among_others: bool = False) -> list[str]:
    return [f"**Why:** {prose(sentence)}." for sentence in why(incident, among_others)]


def _incident(incident: Incident, most: int) -> Iterator[str]:
    cases, suspects = incident.case_count, incident.suspects
    yield "\n".join(f"- {code(hit.case)}: {prose(reasons_of(hit))}" for hit in incident.hits[:most])
    counts = [(suspect, incident.cases_with(suspect)) for suspect in suspects[:_SUSPECTS]]
    rows = (_suspect_row(suspect, f"in {n} of {cases}" if n < cases else "") for suspect, n in counts)
    yield (
        markdown_table(["what changed", "before", "after", ""], "llll", rows)
        or "Nothing that was recorded changed."
    )
    yield _left_out(len(suspects) - _SUSPECTS, "change")
    if found := profiled(incident):
        yield from _profile(*found)


def _reasons(verdicts: Sequence[Verdict]) -> str:
    told = ((verdict.name, telling_reasons(verdict)[:_REASONS]) for verdict in verdicts)
    return "\n".join(f"- {code(name)}: {'; '.join(map(prose, reasons))}" for name, reasons in told if reasons)


def _suspect_row(suspect: Suspect, remark: str) -> list[str]:
    values = [
        "not set" if value is None else code(abbreviated(value)) for value in (suspect.before, suspect.after)
    ]
    return [code(suspect.key), *values, f"{_link('commits', suspect.link)} {remark}".strip()]


def _profile(name: str, difference: Difference) -> Iterator[str]:
    def times(change: TimeChange) -> list[str]:
        return [f"{change.before * 1e3:,.3f}", f"{change.after * 1e3:,.3f}", f"{change.gained * 1e3:+,.3f}"]

    scope = "a step on one device" if difference.per_step else "in the whole profiles"
    yield f"Where the time of {code(name)} went, in milliseconds {scope}{of_runs(difference.runs)}:"
    headings = ["before", "after", "change"]
    categories = largest([c for c in difference.categories if c.gained], _KERNELS)
    yield markdown_table(["category", *headings], "lrrr", ([prose(c.name), *times(c)] for c in categories))
    for heading, changes in (("pass", difference.passes), ("function", difference.functions)):
        if changes:
            rows = ([code(each.name), *times(each)] for each in largest(changes, _KERNELS))
            yield markdown_table([heading, *headings], "lrrr", rows)
    kernels = ([code(k.name), k.status or "", *times(k)] for k in largest(difference.kernels, _KERNELS))
    yield markdown_table(["kernel", "", *headings], "llrrr", kernels)
    if difference.unexplained is not None:
        yield f"{difference.unexplained * 1e3:+,.3f} ms of the change is not in the devices' work."
    yield from (f"Note: {prose(note.message)}" for note in difference.notes[:_REASONS])


def _run_row(run: RunInfo, metrics: Sequence[Metric]) -> list[str]:
    outcome = "ok" if run.outcome == "ok" else f"🔴 {run.outcome}"
    return [code(title(run.name, run.labels)), outcome, f"{run.summary.count:,}", *_figures(run, metrics)]


def _remarks(run: RunInfo) -> Iterator[str]:
    name = code(title(run.name, run.labels))
    if found := run.diagnosis:
        line = f" The log says {code(found.line)}" if found.line else ""
        yield f"- {name}: {prose(found.message)} {prose(found.advice)}{line}"
    yield from (f"- {name}: {prose(note.message)}" for note in run.warnings[:_REASONS])


def markdown_table(headings: Sequence[str], alignment: str, rows: Iterable[Sequence[str]]) -> str:
    """Nothing, where there are no rows. A bar must be escaped even inside a code span."""
    body = list(rows)
    rule = ["--:" if side == "r" else ":--" for side in alignment]
    lines = (" | ".join(cell.replace("|", "\\|") for cell in row) for row in (headings, rule, *body))
    return "\n".join(f"| {line} |" for line in lines) if body else ""


def _folded(summary: str, *blocks: str) -> str:
    body = "\n\n".join(filter(None, blocks))
    return body and f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def _link(text: str, address: str | None) -> str:
    if not address or not re.match("https?://", address):
        return ""
    return f"[{text}]({quote(address, safe=':/?=%#', errors='replace')})"


def _left_out(n: int, noun: str) -> str:
    return f"And {count(n, f'more {noun}')}, left out for room." if n > 0 else ""
