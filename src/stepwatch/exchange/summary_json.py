"""The `summary.json` of the ROCm JAX MaxText workflow: step times and their statistics, by model."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from stepwatch.errors import UserError
from stepwatch.exchange.results import ForeignResult, ParsedResults
from stepwatch.model.masked import quoted
from stepwatch.model.run import Declared, Note, Run, StepTime, Summary
from stepwatch.model.series import title
from stepwatch.model.steps import Steps
from stepwatch.readers.documents.spelling import parse_number
from stepwatch.readers.documents.tables import heading

STATISTICS = {f"{name}_step_time": name for name in ("min", "q25", "median", "mean", "q75", "max")}

_SAMPLE = re.compile(rb"completed step: \d+, seconds: (\d+(?:\.\d*)?|\.\d+)")


def summary_json(
    runs: Sequence[Run], warmup: int | None = None, samples: Mapping[str, list[float]] | None = None
) -> tuple[str, list[Note]]:
    """The file's text, and what its reader should know.

    With no `warmup` the statistics are the runs' own. With one, they are the workflow script's, over all but
    the first so many samples. `samples` replaces the step times of some runs, by id.
    """
    notes = [_convention(warmup)]
    cases = {(run.suite, run.name, *sorted(run.labels.items())): run for run in runs}
    if len(cases) < len(runs) and not samples:
        notes.append(Note("repeats-left-out", "summary.json holds one run of each model: the last."))
    names = Counter(run.name for run in cases.values())
    document: dict[str, Any] = {}
    for run in cases.values():
        key = run.name if names[run.name] == 1 else title(run.name, run.labels)
        key = f"{run.suite}/{key}" if key in document else key
        if figures := entry(run, warmup, (samples or {}).get(run.id)):
            document[key] = figures
        else:
            notes.append(Note("no-step-time", f"{key} is not in summary.json: it has no step time to count."))
        if figures and run.outcome != "ok":
            notes.append(Note("not-ok", f"{key} ended as {run.outcome}, which summary.json cannot say."))
    return json.dumps(document, indent=2), notes


def entry(run: Run, warmup: int | None = None, times: list[float] | None = None) -> dict[str, Any] | None:
    """One model's part of the file, or None if it has no step to count."""
    times = times or run.steps.seconds[np.isfinite(run.steps.seconds)].tolist()
    counted = run.summary.step_time if warmup is None else _statistics(times[warmup:])
    if counted is None:
        return None
    values = {key: getattr(counted, name) for key, name in STATISTICS.items()}
    return {
        "steps": [{"step": position, "time": seconds} for position, seconds in enumerate(times)],
        **{key: value and round(value, 3) for key, value in values.items()},
        "steps_counted": counted.count,
    }


def logged_samples(lines: Iterable[bytes]) -> list[float]:
    """What the workflow's script counts: every step line, also where ranks or restarts repeat a step."""
    parts = (part for line in lines for part in line.split(b"\r"))
    return [float(match[1]) for match in map(_SAMPLE.search, parts) if match]


def recognises(document: object) -> bool:
    """Whether some JSON is an object of models, each with a list of steps or a median."""
    entries = [_keyed(each) for each in document.values()] if isinstance(document, dict) else []
    return any(isinstance(each.get("steps"), list) or "median_step_time" in each for each in entries)


def read(path: str, document: Mapping[str, Any]) -> ParsedResults:
    """A result for each model."""
    reading = ParsedResults()
    for name, data in document.items():
        with reading.reporting():
            place = f"{path}: model {name!r}"
            times, figures = read_entry(place, data)
            measured = (
                Steps.of(range(len(times)), times) if times else figures_only(place, figures, "summary-json")
            )
            reading.results.append(
                ForeignResult(
                    content=times or figures,
                    place=path,
                    declared=Declared(name=name.strip()),
                    measured=measured,
                    trainer="maxtext",
                )
            )
    return reading


def read_entry(place: str, data: object) -> tuple[list[float], dict[str, float | None]]:
    """One model's step times, and its statistics by their keys in the file."""
    fields = _keyed(data)
    steps = [] if fields.get("steps") is None else fields["steps"]
    if not fields or not isinstance(steps, list):
        raise UserError(f"{place} is not an object with a list of `steps`.")
    times: dict[float, float] = {}
    for position, step in enumerate(map(_keyed, steps)):
        seconds, number = (
            _number(f"{place}, entry {position} of steps", step, key) for key in ("time", "step")
        )
        number = position if number is None else number
        if seconds is None or number in times:
            raise UserError(f"{place}, entry {position} of steps: it needs a `time` and a `step` of its own.")
        times[number] = seconds
    figures = {key: _number(place, fields, key) for key in (*STATISTICS, "steps_counted")}
    return [times[number] for number in sorted(times)], figures


def figures_only(place: str, figures: Mapping[str, float | None], rule: str) -> Summary:
    """The summary of a model that has statistics and no steps."""
    values: dict[str, Any] = {name: figures[key] for key, name in STATISTICS.items()}
    if not values["median"]:
        raise UserError(f"{place} has neither steps nor a median_step_time.")
    return Summary(rule=rule, step_time=StepTime(int(figures["steps_counted"] or 0) or None, **values))


def _convention(warmup: int | None) -> Note:
    if warmup is None:
        message = "leave warm-up out, and `steps` lists every step. `--warmup 0` counts them all"
    elif warmup:
        message = f"leave out the first {warmup} of `steps`. `--warmup 0` counts them all"
    else:
        message = "count every step, compilation included"
    return Note("convention", f"The statistics of summary.json {message}, as the ROCm JAX script does.")


def _statistics(times: Sequence[float]) -> StepTime | None:
    if not times:
        return None
    q25, q75 = (float(np.percentile(times, share)) for share in (25, 75))
    return StepTime(
        len(times), min(times), q25, float(np.median(times)), float(np.mean(times)), q75, max(times)
    )


def _keyed(data: object) -> dict[str, Any]:
    return {heading(key): value for key, value in data.items()} if isinstance(data, dict) else {}


def _number(place: str, fields: Mapping[str, Any], key: str) -> float | None:
    if fields.get(key) in (None, ""):
        return None
    text = str(fields[key])
    try:
        value = parse_number(text, None if "," in text else ".")
    except ValueError:
        value = -1
    if not 0 <= value < 1e12:
        raise UserError(f"{place}: {key} {quoted(text)} is not a plain number of zero or more.")
    return value
