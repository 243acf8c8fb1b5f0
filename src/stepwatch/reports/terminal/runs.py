"""Runs on a terminal: one row of figures each, then what a reader should know about them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from stepwatch.analysis.run.references import describe_share
from stepwatch.model.metrics import Metric
from stepwatch.model.reference import Share
from stepwatch.model.run import STATISTICS, Diagnosis, Run, RunInfo
from stepwatch.model.series import title
from stepwatch.model.steps import Floats
from stepwatch.text import number, printable, quantity, some, table

_RATES = {"tokens_per_second_per_device": "tokens/s", "tflops_per_device": "TFLOP/s"}
_BARS = "▁▂▃▄▅▆▇█"
_SPARK_WIDTH = 20
_FLAT = 0.1
"""A sparkline spans at least this share of its lowest value, so that jitter does not look like drama."""


def figures_table(runs: Sequence[RunInfo]) -> str:
    """One row of figures a run."""
    further = _further_metrics(runs)
    figures = ["steps", *STATISTICS, *_RATES.values(), *(_heading(metric) for metric in further)]
    rows = [["run", "outcome", *figures, ""]]
    rows += [[name, *_row(run, further)] for name, run in zip(_names(runs), runs, strict=True)]
    return f"step times in seconds, rates per device\n\n{table(rows, right=range(2, 2 + len(figures)))}"


def runs_table(runs: Sequence[RunInfo], shares: Mapping[str, Sequence[Share]] | None = None) -> str:
    """The figures of each run. Below them, how they were measured, and each run's outliers and diagnosis."""
    shares = shares or {}
    methods = [list(_method(run, shares.get(run.id, ()))) for run in runs]
    findings = [list(_findings(run, shares.get(run.id, ()))) for run in runs]
    parts = [figures_table(runs)]
    if len(runs) == 1:
        findings = [methods[0] + findings[0]]
    elif said := _said_once(runs, methods):
        said.sort(key=lambda each: each[0].partition(":")[0], reverse=True)  # like lines stand together
        parts.append("\n".join(printable(f"{line} ({which})") for line, which in said))
    for name, lines in zip(_names(runs), findings, strict=True):
        if lines:
            parts.append("\n".join([printable(name), *(f"  {printable(line)}" for line in lines)]))
    return "\n\n".join(parts)


def run_notes(runs: Sequence[RunInfo]) -> Iterator[str]:
    """The warnings of the runs, one a line. One that several runs share is given once, with their names."""
    warnings = [[f"{note.message} [{note.code}]" for note in run.warnings] for run in runs]
    for warning, which in _said_once(runs, warnings):
        yield printable(f"warning: {which}: {warning}")


def steps_table(run: Run) -> str:
    """Every step as it was logged."""
    steps, summary = run.steps, run.summary
    roles = {
        **dict.fromkeys((outlier.step for outlier in summary.outliers), "outlier"),
        **dict.fromkeys(summary.profiled, "profiled"),
        **dict.fromkeys(summary.warmup, "warm-up"),
    }
    rows = [["step", "seconds", "loss", ""]]
    for row, (step, loss) in enumerate(
        zip(steps.number.tolist(), steps.column("loss").tolist(), strict=True)
    ):
        restart = row > 0 and steps.attempt[row] != steps.attempt[row - 1]
        mean = f"mean of {steps.weight[row]}" if steps.weight[row] > 1 else None
        remarks = ("restart" if restart else None, roles.get(step), steps.events.get(row), mean)
        shown = "not finite" if np.isinf(loss) else number(loss, 5)
        rows.append([str(step), number(steps.seconds[row]), shown, ", ".join(filter(None, remarks))])
    return table(rows, right=(0, 1, 2))


def sparkline(values: Floats) -> str:
    """Values as bars. Where several share a bar it shows the highest, so that no stall is hidden."""
    values = values[np.isfinite(values)]
    if not len(values):
        return ""
    peaks = np.array([part.max() for part in np.array_split(values, min(len(values), _SPARK_WIDTH))])
    span = max(np.ptp(peaks), _FLAT * peaks.min()) or 1.0
    return "".join(_BARS[round(level)] for level in (peaks - peaks.min()) / span * (len(_BARS) - 1))


def diagnosis_lines(diagnosis: Diagnosis) -> Iterator[str]:
    """Why the run went wrong, where the log says so, and what to do."""
    rank = "" if diagnosis.rank is None else f" (rank {diagnosis.rank})"
    yield f"{diagnosis.outcome}: {diagnosis.message}{rank}"
    if diagnosis.line:
        yield f"at {diagnosis.file}:{diagnosis.line_number}: {diagnosis.line}"
    yield f"next: {diagnosis.advice}"


def _further_metrics(runs: Sequence[RunInfo]) -> list[Metric]:
    """Those that only some runs have: MFU, what comes straight from a step line, and the user's own."""
    further = {}
    for run in runs:
        declared = {metric.name for metric in run.control.metrics}
        for name, metric in run.metric_table.items():
            only_speed = metric.tells_speed and run.summary.step_time is None
            shown = name == "mfu" or metric.column or name in declared or only_speed
            if shown and name not in _RATES and run.summary.metrics.get(name) is not None:
                further[name] = metric
    return list(further.values())


def _heading(metric: Metric) -> str:
    if metric.name == "mfu":
        return "MFU"
    return (
        f"{metric.title} ({metric.unit})" if metric.unit and metric.unit not in metric.title else metric.title
    )


def _row(run: RunInfo, further: Sequence[Metric]) -> list[str]:
    summary = run.summary
    cells = [run.outcome, str(summary.count)]
    cells += [number(getattr(summary.step_time, name, None)) for name in STATISTICS]
    cells += [number(summary.metrics.get(key)) for key in _RATES]
    for metric in further:
        value = summary.metrics.get(metric.name)
        cells.append(quantity(value, metric.unit) if metric.unit == "fraction" else number(value))
    if not isinstance(run, Run):
        return [*cells, ""]
    settled = ~np.isin(run.steps.number, [*summary.warmup, *summary.profiled])
    return [*cells, sparkline(run.steps.seconds[settled])]


def _names(runs: Sequence[RunInfo]) -> list[str]:
    """The case of each run. Repeats are numbered, so that a note can name one."""
    cases = [title(run.name, run.labels) for run in runs]
    repeats, seen = Counter(cases), Counter[str]()
    names = []
    for case in cases:
        seen[case] += 1
        names.append(f"{case} #{seen[case]}" if repeats[case] > 1 else case)
    return names


def _said_once(runs: Sequence[RunInfo], lines_by_run: Sequence[Sequence[str]]) -> list[tuple[str, str]]:
    """Each distinct line, with the runs that it is about. A case stands for all of its repeats."""
    cases, names = [title(run.name, run.labels) for run in runs], _names(runs)
    repeats = Counter(cases)
    rows_by_line = defaultdict(list)
    for row, lines in enumerate(lines_by_run):
        for line in dict.fromkeys(lines):
            rows_by_line[line].append(row)

    def which(rows: Sequence[int]) -> str:
        if len(rows) == len(runs) > 1:
            return "both runs" if len(runs) == 2 else f"all {len(runs):,} runs"
        having = Counter(cases[row] for row in rows)
        named = (cases[row] if having[cases[row]] == repeats[cases[row]] else names[row] for row in rows)
        return some(dict.fromkeys(named))

    return [(line, which(rows)) for line, rows in rows_by_line.items()]


def _method(run: RunInfo, shares: Sequence[Share]) -> Iterator[str]:
    """How the figures were made, which is often the same for many runs."""
    if run.summary.warmup:
        yield f"warm-up, left out: {_ranges(run.summary.warmup)}"
    if run.summary.profiled:
        yield f"profiled, left out: {_ranges(run.summary.profiled)}"
    if basis := run.facts.get("mfu_basis"):
        yield f"MFU: {basis}"
    if shares and shares[0].reference.measured_with:
        yield f"the reference was measured with {shares[0].reference.measured_with}"


def _findings(run: RunInfo, shares: Sequence[Share]) -> Iterator[str]:
    if run.summary.outliers:
        yield "outliers, kept in: " + some(
            f"{each.step} ({number(each.seconds)} s{f', {each.cause}' if each.cause else ''})"
            for each in run.summary.outliers
        )
    yield from map(describe_share, shares)
    if run.diagnosis:
        yield from diagnosis_lines(run.diagnosis)


def _ranges(steps: Sequence[int]) -> str:
    groups = np.split(np.array(steps), np.flatnonzero(np.diff(steps) != 1) + 1)
    spans = some(f"{group[0]}-{group[-1]}" if len(group) > 1 else str(group[0]) for group in groups)
    return f"step{'s' * (len(steps) > 1)} {spans}"
