"""Short messages: annotations for GitHub Actions, and incidents for a chat channel."""

from collections.abc import Iterator, Sequence

from stepwatch.model.headlines import headline, is_over
from stepwatch.model.incident import Incident
from stepwatch.model.run import RunInfo
from stepwatch.model.series import title
from stepwatch.model.verdict import Verdict
from stepwatch.reports.incidents import reasons_of, why
from stepwatch.reports.terminal.runs import diagnosis_lines
from stepwatch.reports.terminal.verdicts import suspect_line, telling_reasons
from stepwatch.text import printable, shortened

_ANNOTATIONS = 10
"""Of each level, the runner shows no more for one step."""
_LISTED, _LONGEST_LINE = 5, 600
_LONGEST_POST = 1990
"""Discord refuses one of over 2,000 characters."""


def verdict_annotations(verdicts: Sequence[Verdict], incidents: Sequence[Incident]) -> Iterator[str]:
    """An error for each incident, and a warning for each other case that has no good run to judge."""
    errors = [incident_lines(incident) for incident in incidents if incident.fails]
    warnings = [[v.name, *telling_reasons(v)] for v in verdicts if v.verdict != "regressed" and v.went_wrong]
    warnings += [incident_lines(incident) for incident in incidents if incident.host]
    yield from _annotations("error", errors)
    yield from _annotations("warning", warnings)


def run_annotations(runs: Sequence[RunInfo]) -> Iterator[str]:
    """An error for each run that went wrong, and a warning for each run with caveats."""
    errors, warnings = [], []
    for run in runs:
        name = title(run.name, run.labels)
        if run.outcome != "ok":
            errors.append([name, *(diagnosis_lines(run.diagnosis) if run.diagnosis else [run.outcome])])
        if run.warnings:
            warnings.append([name, *(note.message for note in run.warnings[:_LISTED])])
    yield from _annotations("error", errors)
    yield from _annotations("warning", warnings)


def chat_message(lines: Sequence[str]) -> dict[str, object]:
    """The body for a Slack-compatible webhook, as plain text.

    The longest lines are shortened until it fits, so the last ones, which name the incident, are never cut off.
    """
    for longest in range(_LONGEST_LINE, 0, -10):
        text = "stepwatch: " + _escaped("\n".join(printable(shortened(line, longest)) for line in lines))
        if len(text.encode("utf-16-le")) // 2 <= _LONGEST_POST:
            break
    return {"text": text, "mrkdwn": False, "unfurl_links": False}


def _escaped(text: str) -> str:
    """Other services that take Slack's format find mentions even in plain text, so `@` gets a zero-width space."""
    for sign, escaped in {"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@\u200b"}.items():
        text = text.replace(sign, escaped)
    return text


def incident_lines(incident: Incident) -> list[str]:
    """Its headline, its cause, its cases and what changed. The worst case of each check comes before the others."""
    worst = {hit.finding.check: hit for hit in reversed(incident.hits)}
    hits = sorted(incident.hits, key=lambda hit: hit is not worst[hit.finding.check])
    cases = [f"• {hit.case}: {reasons_of(hit)}" for hit in hits if not incident.host]
    suspects = [f"• {suspect_line(suspect)}" for suspect in incident.suspects if not incident.host]
    changed = ["What changed:", *_some(suspects)] if suspects else []
    return [headline(incident, is_over(incident)), *why(incident), *_some(cases), *changed]


def _some(lines: list[str]) -> list[str]:
    if len(lines) <= _LISTED + 1:
        return lines
    return [*lines[:_LISTED], f"• and {len(lines) - _LISTED:,} more"]


def _line(text: str) -> str:
    return printable(shortened(text, _LONGEST_LINE))


def _annotations(level: str, messages: list[list[str]]) -> Iterator[str]:
    """Each message is a title and its lines."""
    if len(messages) > _ANNOTATIONS:
        rest = [f"and {len(messages) - _ANNOTATIONS + 1:,} more", "The job's summary lists them."]
        messages = [*messages[: _ANNOTATIONS - 1], rest]
    for message in messages:
        heading, *lines = (_line(line).replace("%", "%25") for line in message)
        yield f"::{level} title={heading.replace(':', '%3A').replace(',', '%2C')}::{'%0A'.join(lines)}"
