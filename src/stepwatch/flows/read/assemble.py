"""Makes a Run of what was read. Launched, analysed and imported runs all pass through here."""

from dataclasses import replace
from datetime import datetime, timezone

import numpy as np

from stepwatch import rundir
from stepwatch.analysis.profiles.logged_ranks import with_ranks
from stepwatch.analysis.run.diagnosis import Evidence, diagnose, from_symptom
from stepwatch.analysis.run.summary import summarize
from stepwatch.flows.read.facts import Joined, join
from stepwatch.model.accelerator import CPU
from stepwatch.model.metrics import METRICS
from stepwatch.model.run import Declared, Diagnosis, Ending, Facts, Note, Run
from stepwatch.model.steps import Steps
from stepwatch.model.wire import split_control
from stepwatch.readers.accelerators import find_accelerator
from stepwatch.readers.logs.reading import Reading
from stepwatch.readers.logs.symptoms import CPU_FALLBACK
from stepwatch.trainers.registry import DIALECTS

_PEAKS_AGREE = 0.05
_BETWEEN_DRAWS = 0.2
"""A bar that clears itself at its end may never draw the steps of so many last seconds."""


def assemble(run_id: str, steps: Steps, declared: Declared, trainer: str | None = None) -> Run:
    """The run of steps that another tool kept."""
    unsettled = next((each.unsettled for each in DIALECTS if each.name == trainer), steps.unsettled)
    return run_of(run_id, Reading(steps=replace(steps, unsettled=unsettled), trainer=trainer), declared)


def run_of(run_id: str, reading: Reading, declared: Declared, ending: Ending | None = None) -> Run:
    """The run of a reading, with how its launcher saw it end if stepwatch started it."""
    stated, control = split_control(
        declared.facts, declared.control
    )  # of a batch that format 1 left unfinished
    declared = replace(declared, facts=stated, control=control)
    joined = join(reading, declared)
    facts = joined.facts
    if ending:
        timing = {"wall_seconds": ending.seconds, "first_step_seconds": ending.first_step_seconds}
        facts |= {key: round(value, 3) for key, value in timing.items() if value}
    analysis = summarize(
        reading.steps,
        facts,
        declared.warmup,
        find_accelerator(facts.get("accelerator", "")),
        control.metrics,
        from_clock=reading.from_clock,
    )
    summary = analysis.summary
    facts, lag = with_ranks(facts | analysis.facts, reading.ranks, summary, control.metrics)
    if ending and not ending.first_step_seconds:
        # The log's own figure leaves out the launch, so beside other launched runs it would look like a change.
        facts.pop("first_step_seconds", None)
        summary = replace(summary, metrics={**summary.metrics, "time_to_first_step": None})
    missing = [metric.name for metric in control.metrics if summary.value_of(metric.name) is None]
    if not ending:  # nothing says which of a suite's metrics an imported log was meant to have
        control = replace(control, metrics=tuple(own for own in control.metrics if own.name not in missing))
        kept = {
            name: value for name, value in summary.metrics.items() if name in METRICS or name not in missing
        }
        summary = replace(summary, metrics=kept)
    diagnosis = _diagnose(reading, joined, declared, ending)
    notes = [*reading.notes, *lag, *joined.notes, *analysis.notes, *_other_notes(reading, facts)]
    if ending and missing and not diagnosis:
        message = f"No settled step tells {', '.join(missing)}. If the trainer spells it another way, give `logged_as`."
        notes.append(Note("metric-missing", message))
    if reading.below_limit and not (diagnosis or reading.done):
        notes.append(_below_limit(int(reading.steps.number[-1]), reading.below_limit))
    began = datetime.fromtimestamp(reading.began, timezone.utc) if reading.began else None
    return Run(
        id=run_id,
        name=declared.name or "run",
        suite=declared.suite,
        labels=dict(declared.labels),
        time=declared.time or began or rundir.now(),
        trainer=reading.trainer,
        outcome=diagnosis.outcome if diagnosis else "ok",
        steps=reading.steps,
        summary=summary,
        facts=facts,
        suspects=joined.suspects,
        context=declared.context,
        diagnosis=diagnosis,
        warnings=tuple(dict.fromkeys(notes)),
        trial="profile" if _profiled(reading, facts) else declared.trial,
        command=declared.command,
        control=control,
    )


def _diagnose(
    reading: Reading, joined: Joined, declared: Declared, ending: Ending | None
) -> Diagnosis | None:
    # Training outlives a fall back to the CPU, so that symptom is judged apart from the others.
    fallbacks = [each for each in reading.symptoms if each.cause == CPU_FALLBACK]
    reached = _reached(reading, joined.facts.get("steps"))
    done = reading.done or (not len(reading.steps) and "performance" in joined.facts)
    diagnosis = diagnose(
        Evidence(
            steps=reading.steps,
            symptoms=[each for each in reading.symptoms if each.cause != CPU_FALLBACK],
            finished=done or (reached is True and not (reading.unconfirmed or reading.open_ended)),
            has_result="performance" in joined.facts,
            short_of=joined.facts["steps"] if reached is False and not done else None,
            cut_short=reading.unfinished and not done,
            counted=reading.counted,
            quotes=reading.quotes,
            ending=ending,
        )
    )
    meant = CPU in (str(declared.facts.get("accelerator")).lower(), joined.facts.get("hardware"))
    if fallbacks and not meant:
        return from_symptom(fallbacks[0])
    if joined.fell_back:
        return Diagnosis("failed", CPU_FALLBACK.code, CPU_FALLBACK.message, CPU_FALLBACK.advice)
    if diagnosis and diagnosis.outcome in ("hung", "incomplete") and reading.stopped_first is not None:
        message = f"{diagnosis.message} Rank {reading.stopped_first} was the first to stop stepping."
        return replace(diagnosis, message=message)
    return diagnosis


def _reached(reading: Reading, announced: int | None) -> bool | None:
    """Whether the last line is the last that a whole run would have printed; None if the log cannot tell."""
    number = reading.steps.number
    if not announced:
        return None
    if not len(number):
        return False
    origin = reading.origin if reading.origin is not None else int(number.min() == 1)
    interval = np.median(np.diff(number)) if len(number) > 1 else 1
    if number[-1] + max(interval, 1) >= announced + origin:
        return True
    seconds_left = (announced - number[-1]) * reading.steps.seconds[-1]
    return None if reading.by_bar and seconds_left < _BETWEEN_DRAWS else False


def _below_limit(last: int, limit: int) -> Note:
    return Note(
        "below-limit",
        f"The log ends at step {last:,} of at most {limit:,}, and does not say whether that was meant. "
        "Have the program print `Training complete` at its end.",
    )


def _profiled(reading: Reading, facts: Facts) -> bool:
    return "profiler" in facts or "profile" in reading.steps.events.values()


def _other_notes(reading: Reading, facts: Facts) -> list[Note]:
    notes = []
    if _profiled(reading, facts):
        notes.append(Note("profiled", "A profiler ran, so this run never enters a baseline."))
    if "performance" in facts and not len(reading.steps):
        figure = f"{facts['performance']:g} {facts['performance_metric']}"
        notes.append(Note("no-timing", f"The log has no steps, only the figure that it states: {figure}."))
    stated, true = facts.get("trainer_peak_flops"), facts.get("peak_tflops")
    if stated and true and abs(stated / 1e12 / true - 1) > _PEAKS_AGREE:
        message = f"The trainer's own MFU divides by {stated / 1e12:,g} TFLOP/s; this device has {true:,g}."
        notes.append(Note("wrong-peak", message))
    return notes
