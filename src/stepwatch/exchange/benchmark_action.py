"""Reads the history of github-action-benchmark: its `data.js`, or the same as JSON."""

import re
from dataclasses import replace
from typing import Any

from stepwatch.errors import UserError
from stepwatch.exchange.results import ForeignResult, ParsedResults, median_only
from stepwatch.model.metrics import METRICS, Better, DeclaredMetric, metric_named
from stepwatch.model.run import Context, Control, Declared, Note, Summary
from stepwatch.readers.documents.json_document import parse_documents
from stepwatch.readers.documents.spelling import parse_number, parse_time
from stepwatch.text import count

RULE = "github-action-benchmark"
_ASSIGNMENT = re.compile(r"\s*window\.BENCHMARK_DATA\s*=")
_AS_JSON = re.compile(
    r'\s*\{\s*(?:"\w+"\s*:\s*(?:[\d.]+|"[^"]*")\s*,\s*)*"entries"\s*:\s*\{.*?"(?:benches|commit)"', re.DOTALL
)
_HIGHER_IS_BETTER = ("benchmarkjs", "pytest", "customBiggerIsBetter")
"""The action's own rule, by the tool that measured."""
_SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "µs", "μs", "usec", "microseconds"), 1e-6),
    **dict.fromkeys(("ns", "nsec", "nanoseconds"), 1e-9),
    **dict.fromkeys(("min", "minutes"), 60.0),
}
_A_TIME = re.compile(r"(\w+)(?:\s*/\s*(?:step|iter|iteration|it|op))?")


def recognises(head: str) -> bool:
    return bool(_ASSIGNMENT.match(head) or _AS_JSON.match(head))


def read(path: str, text: str) -> ParsedResults:
    """A result for each benchmark of each entry. The name that the action was given is their suite."""
    if assignment := _ASSIGNMENT.match(text):
        text = "\n" * assignment[0].count("\n") + text[assignment.end() :].rstrip().removesuffix(";")
    _, data = next(parse_documents(path, text), (0, None))
    data = data if isinstance(data, dict) else {}
    groups = data.get("entries")
    if not isinstance(groups, dict) or not all(isinstance(entries, list) for entries in groups.values()):
        raise UserError(
            f"{path}: it has no `entries` with lists of results. Copy the action's data.js again."
        )
    reading, repository = ParsedResults(), data.get("repoUrl")
    for suite, entries in groups.items():
        for number, entry in enumerate(entries, 1):
            place = f"{path}:{suite}:{number}"
            with reading.reporting():
                _read_entry(entry, _declared(entry, suite, repository, place), place, reading)
    measured = [each for each in reading.results if _has_a_figure(each)]
    if untimed := len(reading.results) - len(measured):
        reading.notes.append(
            Note("no-time", f"{path}: left out {count(untimed, 'result')} that took no time.")
        )
    return replace(reading, results=measured)


def _declared(entry: Any, suite: str, repository: object, place: str) -> Declared:
    try:
        commit, time = str(entry["commit"]["id"]), parse_time(str(entry["date"]))
        if not isinstance(entry["benches"], list):
            raise TypeError
    except (KeyError, TypeError, ValueError):
        raise UserError(f"{place}: this entry lacks a commit's id, a date or a list of benches.") from None
    site = (
        repository if isinstance(repository, str) and repository.startswith(("https://", "http://")) else None
    )
    return Declared(
        suite=suite, time=time, suspects={"commit": commit}, context=Context(repository=site, commit=commit)
    )


def _read_entry(entry: dict[str, Any], declared: Declared, place: str, reading: ParsedResults) -> None:
    for bench in entry["benches"]:
        with reading.reporting():
            try:
                name, value = str(bench["name"]).strip(), parse_number(str(bench["value"]))
            except (KeyError, TypeError, ValueError):
                raise UserError(f"{place}: one of its benches lacks a name or a number.") from None
            # Go's further figures follow a tab.
            unit = str(bench.get("unit") or "").partition("\t")[0].strip()
            summary, own = _figure(value, unit, _direction(entry.get("tool"), unit))
            reading.results.append(
                ForeignResult(
                    content=(RULE, str(declared.time), declared.context.commit, value, unit),
                    place=place,
                    declared=replace(declared, name=name, control=Control(metrics=own)),
                    measured=summary,
                )
            )


def _direction(tool: object, unit: str) -> Better:
    """JMH measures either a time or a throughput."""
    return "higher" if tool in _HIGHER_IS_BETTER or (tool == "jmh" and unit.startswith("ops/")) else "lower"


def _figure(value: float, unit: str, better: Better) -> tuple[Summary, tuple[DeclaredMetric, ...]]:
    """A time is the step time, and a rate that stepwatch knows is that. Any other unit becomes a metric."""
    time = _A_TIME.fullmatch(unit.lower())
    if time and time[1] in _SECONDS and better == "lower":
        return Summary(rule=RULE, step_time=median_only(value * _SECONDS[time[1]] if value > 0 else None)), ()
    name = metric_named(unit) or "value"
    known = METRICS.get(name)
    if known and known.tells_speed and known.better == better == "higher" and known.unit != "fraction":
        return Summary(rule=RULE, metrics={name: value}), ()
    name = f"{name}_value" if known else name
    return Summary(rule=RULE, metrics={name: value}), (DeclaredMetric(name, better, unit),)


def _has_a_figure(result: ForeignResult) -> bool:
    return isinstance(result.measured, Summary) and bool(result.measured.step_time or result.measured.metrics)
