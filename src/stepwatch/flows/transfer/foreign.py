"""Other tools' results as runs, with what the user says about them."""

import hashlib
import json
import math
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from stepwatch import rundir
from stepwatch.errors import UserError, did_you_mean
from stepwatch.exchange import files
from stepwatch.exchange.results import ForeignResult, ParsedResults
from stepwatch.flows.read.assemble import assemble
from stepwatch.model.masked import run_masker
from stepwatch.model.metrics import STEP_TIME
from stepwatch.model.run import Context, Declared, Note, Run
from stepwatch.model.series import IDENTIFYING
from stepwatch.model.steps import NO_STEPS, Steps
from stepwatch.model.times import in_turn
from stepwatch.readers.documents.tables import heading
from stepwatch.services.context import current_context, runner_name

_LONGEST_JOB = timedelta(days=1)
_REMEMBERED = 20_000
"""Of a long table, no more rows are held in order to compare later ones with them."""
_APART, _DATES_APART = 0.05, 5
"""Repeats do not differ by so much, in the same direction, on so many dates."""


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    """What the user says about the runs."""

    declared: Declared = field(default_factory=Declared)
    rename: Mapping[str, str] = field(default_factory=dict)
    """New names for other tools' benchmarks and accelerators."""
    label_from: Sequence[str] = ()
    """Suspects or facts that become labels, and so split the series."""
    hints: files.Hints = field(default_factory=files.Hints)
    restore: bool = False
    """Whether runs that were removed or superseded come back."""


def context_of(declared: Declared, grows: bool = False) -> Context:
    """In CI, what is imported is this job's work. Elsewhere nothing says so.

    What may be older than the job gets only its pull request, so that this never reaches a baseline.
    """
    in_ci = any(map(os.environ.get, ("CI", "GITHUB_RUN_ID", "JENKINS_URL")))
    job = current_context(Path.cwd()) if in_ci else Context()
    if grows or (declared.time and rundir.now() - declared.time > _LONGEST_JOB):
        job = Context(branch=job.branch, base_branch=job.base_branch) if job.base_branch else Context()
    branch = declared.context.branch or job.branch
    return replace(job, branch=branch, base_branch=None if branch == job.base_branch else job.base_branch)


def of_this_job(declared: Declared) -> Declared:
    """With the job's context, and with its runner as the host of the logs that name none."""
    context = context_of(declared)
    host = {"hosts": name} if context.run_id and (name := runner_name()) else {}
    return replace(declared, context=context, suspects={**host, **declared.suspects})


def check_options(readings: Sequence[ParsedResults], options: ImportOptions) -> None:
    """Refuse those that would merge what is different, or that name nothing."""
    given = options.declared
    if not (given.name or given.facts.get("accelerator") or options.label_from):
        return
    names, hardware, keys = set[str](), set[str](), set[str]()
    for declared in (result.declared for reading in readings for result in reading):
        names.add(str(declared.name))
        keys.update(declared.suspects, declared.facts)
        if accelerator := declared.facts.get("accelerator"):
            hardware.add(str(accelerator))
    if given.name and len(names) > 1:
        examples = " and ".join(sorted(names)[:2])
        raise UserError(
            f"--name would merge {len(names)} benchmarks, such as {examples}. Use --rename OLD=NEW."
        )
    if given.facts.get("accelerator") and len(hardware) > 1:
        raise UserError(f"--accelerator would merge {' and '.join(sorted(hardware))}. Use --rename OLD=NEW.")
    for key in options.label_from if names else ():
        if heading(key) not in map(heading, keys):
            hint = did_you_mean(key, sorted(keys)) or f" They have: {', '.join(sorted(keys)) or 'none'}."
            raise UserError(f"--label-from {key}: the results have no such value.{hint}")


class Offer(NamedTuple):
    """A run that an import would store."""

    run: Run
    earlier_id: str | None = None
    """The id that it has without `--rename`, where that is another."""


class Converter:
    """Makes the runs of one import, one at a time, and notes what looks like a mistake."""

    def __init__(self, options: ImportOptions, notes: list[Note]) -> None:
        self._options, self._notes = options, notes
        self._spellings: dict[str, str] = {}
        self._names: set[str] = set()
        self._example = lru_cache(_REMEMBERED)(_example)
        self._adds_nothing = options.declared == Declared(control=options.declared.control) and not (
            options.rename or options.label_from
        )

    def offers(self, reading: ParsedResults) -> Iterator[Offer]:
        """Equal results are told apart by their turn, and those with no date keep their order."""
        given = self._options.declared
        undated = Counter(result.declared.name for result in reading.results if result.declared.time is None)
        time = given.time or reading.time or rundir.now()
        context = context_of(given, reading.grows) if undated else Context()
        if undated and given.time is None and context_of(given).run_id is None:
            message = (
                f"{reading.source} has no dates, so its runs are dated as the file is. --time gives another."
            )
            self._notes.append(Note("no-dates", message))
        ids, mixed, mask = _Ids(), _MixedCases(), run_masker()
        for result in reading:
            own, declared = result.declared, self._declared(result)
            # A file that grows is imported again every night: a later --time must not make its old rows new.
            rest = (declared.suite, declared.labels, None if reading.grows or own.time else given.time)
            if own.time is None:
                undated[own.name] -= 1
                declared = replace(declared, time=time - timedelta(milliseconds=undated[own.name]))
                if context.base_branch or not reading.grows:
                    declared = replace(declared, context=context)
            run_id, turn = ids.next(result.content, declared.name, *rest)
            run = mask(self._run(result.id or run_id, result, declared))
            is_renamed = not result.id and not given.name and own.name != declared.name
            mixed.see(run)
            if result.turn:
                run = replace(run, time=in_turn(run.time, result.turn))
            self._note_lookalike(run.name)
            yield Offer(
                run, _id_of(rundir.content_id(result.content, own.name, *rest), turn) if is_renamed else None
            )
        self._notes += mixed.notes()

    def _declared(self, result: ForeignResult) -> Declared:
        own, options = result.declared, self._options
        if self._adds_nothing and not isinstance(result.measured, Steps):
            return own
        given, facts = options.declared, dict(own.facts)
        values = {heading(key): value for key, value in {**own.facts, **own.suspects}.items()}
        if "accelerator" in facts:
            facts["accelerator"] = options.rename.get(facts["accelerator"], facts["accelerator"])
        labels = {key: str(values[heading(key)]) for key in options.label_from if heading(key) in values}
        return replace(
            own,
            name=given.name or options.rename.get(str(own.name), own.name),
            suite=given.suite or own.suite,
            labels={**own.labels, **labels, **given.labels},
            facts=facts | dict(given.facts),
            suspects={**given.suspects, **own.suspects},
            context=replace(own.context, branch=given.context.branch)
            if given.context.branch
            else own.context,
            control=own.control if own.control.metrics else given.control,
            warmup=own.warmup if given.warmup is None else given.warmup,
        )

    def _run(self, run_id: str, result: ForeignResult, declared: Declared) -> Run:
        """Steps get today's rule. Figures keep the name of the rule that made them, which marks the seam."""
        if isinstance(result.measured, Steps):
            run = assemble(run_id, result.measured, declared, result.trainer)
            outcome = run.outcome if result.outcome == "ok" else result.outcome
            return replace(
                run, outcome=outcome, sources=(result.place,), warnings=(*run.warnings, *result.warnings)
            )
        example = self._example(
            declared.name, declared.trial, result.trainer, json.dumps(dict(declared.facts))
        )
        return Run(
            id=run_id,
            name=example.name,
            suite=declared.suite,
            labels=declared.labels,
            time=declared.time or rundir.now(),
            trainer=result.trainer,
            outcome=result.outcome,
            steps=NO_STEPS,
            summary=result.measured,
            facts={**example.facts, "jax": jax} if (jax := declared.suspects.get("jax")) else example.facts,
            suspects={**declared.suspects, **example.suspects},
            context=declared.context,
            warnings=result.warnings,
            trial=example.trial,
            command=declared.command,
            sources=(result.place,),
            control=result.declared.control,
        )

    def _note_lookalike(self, name: str) -> None:
        if name in self._names:
            return
        self._names.add(name)
        if (other := self._spellings.setdefault(heading(name), name)) != name:
            message = (
                f"{other!r} and {name!r} are stored as two benchmarks. "
                "If they are one, give it the other name under `was:` in the suite."
            )
            self._notes.append(Note("names-alike", message))


def _example(name: str | None, trial: str | None, trainer: str | None, facts: str) -> Run:
    """What follows from a result's facts, given as JSON. That takes a millisecond, and most rows repeat them."""
    return assemble("", NO_STEPS, Declared(name=name, trial=trial, facts=json.loads(facts)), trainer)


class _Ids:
    """Gives each result of a source its id. The second of two equal results has another than the first."""

    def __init__(self) -> None:
        self._firsts: set[str] = set()
        """The import holds these very ids anyway, so they take little more memory here."""
        self._turns: dict[str, int] = {}
        """Only of what has come more than once."""

    def next(self, *content: object) -> tuple[str, int]:
        digest = rundir.content_id(*content)
        first = _id_of(digest, 1)
        if first not in self._firsts:
            self._firsts.add(first)
            return first, 1
        turn = self._turns[digest] = self._turns.get(digest, 1) + 1
        return _id_of(digest, turn), turn


def _id_of(digest: str, turn: int) -> str:
    """`rundir.content_id` of the two, without its general encoder."""
    return hashlib.sha256(f'["{digest}", {turn}]'.encode()).hexdigest()[: len(digest)]


def _figure(run: Run) -> float | None:
    return run.summary.value_of(STEP_TIME) or next(filter(None, run.summary.metrics.values()), None)


class _MixedCases:
    """Results of one series and one moment that differ in a column are most likely two cases of a matrix."""

    def __init__(self) -> None:
        self._first: dict[tuple[object, ...], tuple[Mapping[str, str], float | None]] = {}
        self._names: dict[str, str] = {}
        self._dates_apart: defaultdict[tuple[str, ...], set[datetime]] = defaultdict(set)
        """By the benchmark, the column, its value with the lower figure and that with the higher."""

    def see(self, run: Run) -> None:
        """Refuses where the figures show two cases. Otherwise the results may be repeats."""
        place = (
            run.time,
            run.name,
            run.suite,
            run.trainer,
            *run.labels.items(),
            *map(run.facts.get, IDENTIFYING),
        )
        if place not in self._first:
            if len(self._first) < _REMEMBERED:
                self._first[place] = run.suspects, _figure(run)
            return
        (suspects, first), figure = self._first[place], _figure(run)
        for key, value in run.suspects.items():
            if (other := suspects.get(key, value)) == value:
                continue
            self._names.setdefault(key, run.name)
            if key != "hosts" and first and figure and not math.isclose(first, figure, rel_tol=_APART):
                low, high = (other, value) if first < figure else (value, other)
                dates = self._dates_apart[run.name, key, low, high]
                dates.add(run.time)
                if len(dates) == _DATES_APART:
                    raise UserError(
                        f"{run.sources[0]}: {run.name} has results for both {key}={low} and {key}={high} on "
                        f"{len(dates)} dates, and their figures differ, so they are two cases. Give --label-from {key}."
                    )

    def notes(self) -> Iterable[Note]:
        if not self._names:
            return []
        key, name = next(iter(self._names.items()))
        message = (
            f"results of {name} with the same date differ in {', '.join(self._names)}, and are stored as one series. "
            f"If they are separate cases, undo this with `stepwatch store remove`, and give --label-from {key}."
        )
        return [Note("cases-mixed", message)]
