"""Verdicts on a terminal: a row each, worst first, with reasons as footnotes and suspects below."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from stepwatch.model.headlines import headline
from stepwatch.model.incident import Incident
from stepwatch.model.metrics import METRICS, STEP_TIME
from stepwatch.model.policy import SPEED
from stepwatch.model.verdict import WORST_FIRST, Finding, Routine, Side, Suspect, Verdict
from stepwatch.reports.ranks import of_runs, why_line
from stepwatch.reports.terminal.profiles import difference_text
from stepwatch.text import UNKNOWN, count, percent, printable, quantity, shortened, table

_MOST_SUSPECTS = 12
_MOST_KERNELS, _MOST_BREAKDOWNS = 5, 3
_LONGEST_VALUE = 60
_COMMIT = re.compile("[0-9a-f]{40}|[0-9a-f]{64}")


def verdicts_table(
    verdicts: Sequence[Verdict],
    sides: tuple[str, str] = ("baseline", "latest"),
    incidents: Sequence[Incident] = (),
) -> str:
    """All that there is to say, for people. `incidents` are the open ones."""
    if not verdicts:
        return "no case is left to judge"
    notes: dict[str, int] = {}
    rows = [["case", *sides, "change", "interval", "runs", "verdict"]]
    for verdict in verdicts:
        marks = "".join(
            f"[{notes.setdefault(reason, len(notes) + 1)}]" for reason in telling_reasons(verdict)
        )
        rows.append([verdict.name, *figure_cells(verdict), f"{verdict.verdict} {marks}"])
        rows += [
            [f"  {found.figure}", *_cells(found, found.unit), found.kind]
            for found in further_findings(verdict)
        ]
    parts = [
        _branches(verdicts) + legend(verdicts),
        table(rows, right=(1, 2, 3, 4, 5)),
        "\n".join(printable(f"[{mark}] {reason}") for reason, mark in notes.items()),
        *map(_incident, incidents),
        *_causes(verdicts),
        *_breakdowns(verdicts),
        tally(verdicts) + _next_step(incidents),
    ]
    return "\n\n".join(filter(None, parts))


def legend(verdicts: Sequence[Verdict]) -> str:
    """What the figures of a table of verdicts are."""
    figures = dict.fromkeys(verdict.figure for verdict in verdicts if verdict.before) or [STEP_TIME]
    titles = [METRICS[figure].title if figure in METRICS else figure for figure in figures]
    only_speed = all(f.check == SPEED for v in verdicts for f in v.findings if f.before)
    return f"{' or '.join(titles)}; a change of +5% is 5% {'slower' if only_speed else 'worse'}"


def further_findings(verdict: Verdict) -> list[Finding]:
    """Those with figures other than the verdict's own."""
    return [found for found in verdict.findings if found.before and found.figure != verdict.figure]


def telling_reasons(verdict: Verdict) -> list[str]:
    """The reasons that the figures do not already show."""
    return [note.message for note in verdict.reasons if not isinstance(note, Routine)]


def tally(verdicts: Sequence[Verdict]) -> str:
    """`1 regressed, 2 unchanged`."""
    counts = Counter(verdict.verdict for verdict in verdicts)
    return ", ".join(f"{counts[kind]:,} {kind}" for kind in WORST_FIRST if counts[kind])


def figure_cells(verdict: Verdict) -> list[str]:
    """Both sides, the change, its interval and the number of runs."""
    units = (found.unit for found in verdict.findings if found.before and found.figure == verdict.figure)
    return _cells(verdict, next(units, METRICS[verdict.figure].unit if verdict.figure in METRICS else ""))


def _cells(found: Verdict | Finding, unit: str) -> list[str]:
    before, after, interval = found.before, found.after, found.interval
    return [
        _side(before, unit),
        _side(after, unit),
        UNKNOWN if found.change is None else percent(found.change),
        f"{percent(interval[0])} to {percent(interval[1])}" if interval else UNKNOWN,
        f"{before.runs}+{after.runs}" if before and after else UNKNOWN,
    ]


def _side(side: Side | None, unit: str) -> str:
    if side is None:
        return UNKNOWN
    spread = "" if side.spread is None else f" ±{side.spread:.1%}"
    return f"{quantity(side.value, unit)}{spread}"


def _branches(verdicts: Sequence[Verdict]) -> str:
    names = list(dict.fromkeys(verdict.branch for verdict in verdicts if verdict.branch))
    return printable(f"{'branch' if len(names) == 1 else 'branches'} {', '.join(names)}; ") if names else ""


def _next_step(incidents: Sequence[Incident]) -> str:
    return f"\n`stepwatch incident {incidents[0].id}` shows what can be decided" if incidents else ""


def _incident(incident: Incident) -> str:
    cases = incident.cases
    if incident.host:
        heading = f"{headline(incident)} (incident {incident.id}, which does not fail the gate)"
    elif incident.case_count > 1:
        verb = {"failure": "failed", "silence": "stopped"}.get(incident.kind, "moved")
        together = f"{count(incident.case_count, 'case')} {verb} together ({_some(cases)})"
        heading = f"one incident: {together}, id {incident.id}"
    else:
        heading = f"{headline(incident)}, incident {incident.id}"
    return _with_suspects(heading, [] if incident.host else suspect_lines(incident))


def suspect_lines(incident: Incident) -> list[str]:
    """Each says how many cases have it, unless all do."""
    counts = [(suspect, incident.cases_with(suspect)) for suspect in incident.suspects]
    return [
        suspect_line(suspect) + (f"  (in {n} of them)" if n < incident.case_count else "")
        for suspect, n in counts
    ]


def _causes(verdicts: Sequence[Verdict]) -> Iterator[str]:
    """The suspects that no incident names, for each set of cases that have the same ones."""
    groups: dict[tuple[Suspect, ...], list[str]] = {}
    for verdict in verdicts:
        if verdict.suspects and not verdict.incidents:
            groups.setdefault(verdict.suspects, []).append(verdict.name)
    for suspects, names in groups.items():
        yield _with_suspects(_some(names), [suspect_line(suspect) for suspect in suspects])


def _with_suspects(heading: str, lines: list[str]) -> str:
    if len(lines) > _MOST_SUSPECTS:
        lines = [*lines[:_MOST_SUSPECTS], f"and {len(lines) - _MOST_SUSPECTS} more, which --json lists"]
    title = f"{heading}; what changed:" if lines else heading
    return "\n".join(map(printable, [title, *(f"  {line}" for line in lines)]))


def _some(names: Sequence[str]) -> str:
    return ", ".join([*names[:3], "…"] if len(names) > 3 else names)


def _breakdowns(verdicts: Sequence[Verdict]) -> Iterator[str]:
    """The sentence on each slowdown's cause, and then the kernels of a few."""
    if lines := [f"{verdict.name} is {why}" for verdict in verdicts if (why := why_line(verdict.slowdown))]:
        yield "\n".join(map(printable, lines))
    found = [(verdict.name, verdict.profile) for verdict in verdicts if verdict.profile]
    for name, profile in found[:_MOST_BREAKDOWNS]:
        lines = [*difference_text(profile, _MOST_KERNELS).splitlines(), *(n.message for n in profile.notes)]
        yield "\n".join(
            map(
                printable,
                [f"{name}; by the profiles{of_runs(profile.runs)}:", *(f"  {s}".rstrip() for s in lines)],
            )
        )
    if len(found) > _MOST_BREAKDOWNS:
        yield f"--json has the breakdown of {count(len(found) - _MOST_BREAKDOWNS, 'more case')}"


def abbreviated(value: str) -> str:
    """A suspect's value, with a commit cut as git prints it."""
    return value[:12] if _COMMIT.fullmatch(value) else value


def suspect_line(suspect: Suspect) -> str:
    def short(value: str | None) -> str:
        return "(not set)" if value is None else shortened(abbreviated(value), _LONGEST_VALUE)

    return f"{suspect.key}: {short(suspect.before)} → {short(suspect.after)}  {suspect.link or ''}".rstrip()
