"""Which of a run's symptoms ended it."""

import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from stepwatch.analysis.run.divergence import divergence
from stepwatch.model.run import Diagnosis, Ending, Outcome
from stepwatch.model.steps import Steps
from stepwatch.model.symptom import Depth, Quote, Symptom

_SURVIVED = 2
"""Buffered output and slower ranks may print this many steps after a fatal line."""
_ADVICE: dict[Outcome, str] = {
    "timeout": "Raise the time limit, or train fewer steps.",
    "hung": "Look at the end of each rank's log for the one that stopped first; or raise the hang limit.",
    "oom": "Give the job more host memory, or use fewer data-loading workers.",
    "preempted": "Run it again, or ask for capacity that cannot be preempted.",
    "node_failure": "Run it again without that node, and tell the cluster's administrators.",
    "cancelled": "Run it again when it can finish.",
}
_READ_THE_END = "Read the end of the log."
_WHAT_TO_ADD = (
    "Have it print a line such as `step 3 loss 2.8` for each step, or log each step's loss to TensorBoard, W&B or "
    "MLflow in its working directory. For Lightning, give its Trainer `log_every_n_steps=1` and such a logger."
)


@dataclass(frozen=True, kw_only=True)
class Evidence:
    steps: Steps
    symptoms: Sequence[Symptom] = ()
    """Of the last attempt, in the order that they were printed."""
    finished: bool = False
    """The trainer said that it was done, or reached the last step that it announced."""
    has_result: bool = False
    """It stated a figure in place of steps."""
    short_of: int | None = None
    """The number of steps that it announced, if it did not get there."""
    cut_short: bool = False
    """The log lacks the lines with which this trainer always ends, or its last step says that more will follow."""
    counted: bool = False
    """The step numbers only count the lines."""
    quotes: Mapping[int, Quote] = field(default_factory=dict)
    """By step number: the lines at which the loss or the gradient went bad."""
    ending: Ending | None = None


def diagnose(evidence: Evidence) -> Diagnosis | None:
    """Why the run went wrong; None if there is no sign that it did."""
    steps, ending = evidence.steps, evidence.ending
    last = int(steps.number[-1]) if len(steps) else None
    if diverged := divergence(steps, evidence.quotes, evidence.finished or bool(_root(evidence))):
        return diverged
    if ending and ending.outcome == "ok":  # it was stopped once it had told enough
        return None
    symptom = _root(evidence)
    if ending and ending.outcome and not (symptom and symptom.cause.depth <= Depth.NETWORK):
        advice = _ADVICE.get(ending.outcome, _READ_THE_END)
        return Diagnosis(ending.outcome, "launcher", ending.reason or "The job was ended.", advice, step=last)
    if symptom:
        return replace(from_symptom(symptom), step=last)
    if ending and ending.exit_code:
        return Diagnosis("failed", "exit-status", _exit_message(ending.exit_code), _READ_THE_END, step=last)
    if ending and last is None and not evidence.has_result:
        return Diagnosis("failed", "no-steps", "The command ended without reporting a step.", _WHAT_TO_ADD)
    return _early_end(evidence, last)


def _early_end(evidence: Evidence, last: int | None) -> Diagnosis | None:
    if not (evidence.short_of or (evidence.cut_short and not evidence.ending)):
        return None
    if last is None:
        where = f"after 0 of {evidence.short_of:,} steps" if evidence.short_of else "before the first step"
    elif evidence.short_of and not evidence.counted:
        where = f"at step {last:,} of {evidence.short_of:,}"
    else:
        where = "before training does"
    advice = "It may still be running. If not, ask the scheduler or `dmesg` what killed it."
    if evidence.ending:
        advice = "If it stops early on purpose, have it print `Training complete`. If not, a script hid its failure."
    return Diagnosis(
        "incomplete", "ends-early", f"The log ends {where}, with no sign of why.", advice, step=last
    )


def from_symptom(symptom: Symptom) -> Diagnosis:
    """The diagnosis that blames this line."""
    cause = symptom.cause
    place = (symptom.text, symptom.file, symptom.line, symptom.rank)
    return Diagnosis(cause.outcome, cause.code, cause.message, cause.advice, *place)


def _root(evidence: Evidence) -> Symptom | None:
    """The deepest symptom that training did not outlive; the earliest among equals."""
    exit_code = evidence.ending.exit_code if evidence.ending else None
    fatal = [each for each in evidence.symptoms if each.steps_after <= _SURVIVED]
    if exit_code or any(each.cause.depth == Depth.ECHO for each in fatal):
        # It did fail. Python flushes buffered steps at exit, after the traceback, so the last error may be it.
        outlived = [each for each in evidence.symptoms if each.steps_after > _SURVIVED]
        if evidence.ending and all(each.cause.depth == Depth.ECHO for each in fatal):
            fatal += outlived[-1:]
    elif evidence.finished:
        # Shutting down is noisy: once training is done, only a crash or a known cause undoes it.
        after = (each for each in fatal if not each.steps_after)
        fatal = [each for each in after if each.cause.depth in (Depth.ROOT, Depth.CRASH)]
    elif exit_code == 0 and len(evidence.steps) and not evidence.short_of:
        fatal = [each for each in fatal if each.cause.depth == Depth.ROOT]
    fatal = _without_clearing_up(fatal)
    stop = next(filter(_is_stop, fatal), None)
    fatal = [each for each in fatal if not (stop and _follows(each, stop))]
    if _began_with_a_kill(fatal):
        fatal = [each for each in fatal if each.cause.depth != Depth.PEER]
    return min(fatal, key=lambda each: (each.cause.depth, not each.blamed), default=None)


def _without_clearing_up(fatal: Sequence[Symptom]) -> list[Symptom]:
    """Once a process has failed, its launcher signals the others, and the scheduler the other nodes.

    So if a file shows a failure before any cancellation, nobody cancelled the job, unless the launcher says so.
    """
    first_ends: dict[str, Symptom] = {}
    for each in fatal:
        if each.cause.depth >= Depth.LIMIT or each.blamed:
            first_ends.setdefault(each.file, each)
    failures = [each for each in first_ends.values() if each.cause.outcome == "failed"]
    if not failures:
        return list(fatal)
    has_root = any(each.blamed for each in fatal)

    def clears_up(each: Symptom) -> bool:
        signalled = each.cause.outcome == "cancelled" or (each.cause.depth == Depth.STOP and has_root)
        return signalled and not each.blamed and each not in failures

    return [each for each in fatal if not clears_up(each)]


def _began_with_a_kill(fatal: Sequence[Symptom]) -> bool:
    """Peers notice a killed process before its launcher reports it. A kill after another end only clears up."""
    ends = (each for each in fatal if _is_stop(each) or each.cause.depth == Depth.ECHO)
    first = next(ends, None)
    return first is not None and first.cause.code == "killed"


def _is_stop(symptom: Symptom) -> bool:
    return symptom.cause.depth in (Depth.LIMIT, Depth.STOP) or symptom.cause.outcome == "hung"


def _follows(symptom: Symptom, stop: Symptom) -> bool:
    """What a process prints as it is being stopped is an effect, and so is what its peers notice.

    A time-out stops every rank.
    """
    if symptom.file != stop.file or symptom.line <= stop.line:
        return False
    if symptom.cause.depth in (Depth.NETWORK, Depth.PEER):
        return True
    stopped = symptom.rank in (stop.rank, None) or stop.cause.depth != Depth.STOP
    return stopped and symptom.cause.depth in (Depth.EXCEPTION, Depth.CRASH)


def _exit_message(code: int) -> str:
    number = -code if code < 0 else code - 128
    if number in list(signal.Signals):
        return f"The command was ended by {signal.Signals(number).name} (exit status {code})."
    return f"The command ended with exit status {code}."
