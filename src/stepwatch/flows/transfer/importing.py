"""Into the store: logs, run directories, and other tools' results."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path

from stepwatch import rundir
from stepwatch.errors import UserError, did_you_mean
from stepwatch.exchange import files
from stepwatch.exchange.results import ForeignResult, ParsedResults
from stepwatch.flows.keep import decisions
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.read import artifacts
from stepwatch.flows.read.analyze import analyze
from stepwatch.flows.read.assemble import assemble
from stepwatch.flows.transfer.profiles import keep_profiles
from stepwatch.model.decision import Decision
from stepwatch.model.run import Context, Declared, Note, Run, RunInfo
from stepwatch.model.series import series_key
from stepwatch.model.steps import Steps
from stepwatch.readers.documents.tables import heading
from stepwatch.services.context import current_context
from stepwatch.store.selection import Selection

ROCM_JAX_DB = "rocm-jax-db"
_ROCM_JAX_TABLES = ("/ci_model_runs:", "/perf_runs:")
_LONGEST_JOB = timedelta(days=1)


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    """What the user says about the runs."""

    declared: Declared = field(default_factory=Declared)
    rename: Mapping[str, str] = field(default_factory=dict)
    """New names for other tools' benchmarks and accelerators."""
    label_from: Sequence[str] = ()
    """Suspects or facts that become labels, and so split the series."""
    hints: files.Hints = field(default_factory=files.Hints)


@dataclass
class Imported:
    runs: list[Run] = field(default_factory=list)
    added: list[str] = field(default_factory=list)
    """The ids of those that were new to the store."""
    problems: list[str] = field(default_factory=list)
    """What could not be read. All else is stored."""
    notes: list[Note] = field(default_factory=list)


def import_runs(sources: Sequence[str], options: ImportOptions, workspace: Workspace) -> Imported:
    """Read files, folders and databases, and store their runs."""
    imported, logs, decided = Imported(), [], list[Decision]()
    for source in sources:
        if (folders := artifacts.adopt(source, imported.problems, decided)) is not None:
            imported.runs += folders
        elif (readings := _read(source, options.hints)) is not None:
            _add(imported, readings, options, workspace)
        else:
            logs.append(source)
    if logs:
        of_logs = analyze(logs, replace(options.declared, context=_context(options.declared)))
        imported.runs += of_logs
        imported.notes += keep_profiles(logs, of_logs)
    if not imported.runs and not imported.problems and not imported.notes:
        raise UserError(f"{', '.join(map(_shown, sources))}: there are no results in it.")
    imported.runs = list({run.id: run for run in imported.runs}.values())
    if imported.runs:
        imported.added = workspace.save(imported.runs)
    if decided:
        decisions.keep(decided, workspace)
    return imported


def _shown(source: str) -> str:
    return source.rpartition("@")[2].partition("?")[0] if "://" in source else source


def _read(source: str, hints: files.Hints) -> list[ParsedResults] | None:
    """Another tool's results, or None for what is to be read as a log."""
    scheme, _, rest = source.partition("://")
    if scheme == "bigquery" and rest:
        from stepwatch.flows.transfer.bigquery import from_bigquery

        project, *names = rest.strip("/").split("/")
        if len(names) not in (1, 2):
            raise UserError(
                f"{source} is not bigquery://PROJECT/DATASET or bigquery://PROJECT/DATASET/TABLE."
            )
        return [from_bigquery(project, *names)]
    if source == ROCM_JAX_DB or (rest and scheme.startswith(("mysql", "mariadb"))):
        from stepwatch.flows.transfer import rocm_jax

        return rocm_jax.read(source if rest else None)
    if rest and scheme.startswith(("postgres", "sqlite")):
        raise UserError(f"{_shown(source)}: to read a stepwatch store, use `stepwatch store copy`.")
    return files.read(Path(source), hints)


def _context(declared: Declared, grows: bool = False) -> Context:
    """In CI, what is imported is this job's work. Elsewhere nothing says so.

    What may be older than the job gets only its pull request, so that this never reaches a baseline.
    """
    job = (
        current_context(Path.cwd()) if os.environ.get("CI") or os.environ.get("GITHUB_RUN_ID") else Context()
    )
    if grows or (declared.time and rundir.now() - declared.time > _LONGEST_JOB):
        job = Context(branch=job.branch, base_branch=job.base_branch) if job.base_branch else Context()
    branch = declared.context.branch or job.branch
    return replace(job, branch=branch, base_branch=None if branch == job.base_branch else job.base_branch)


def _add(
    imported: Imported, readings: Sequence[ParsedResults], options: ImportOptions, workspace: Workspace
) -> None:
    results = [result for reading in readings for result in reading.results]
    _check(results, options)
    imported.notes += _lookalikes(
        {options.rename.get(name := str(each.declared.name), name) for each in results}
    )
    for reading in readings:
        imported.problems += reading.problems
        imported.notes += reading.notes
        runs = list(_runs(reading, options, imported.notes))
        imported.notes += _mixed_cases(runs)
        imported.runs += _without_own_uploads(runs, workspace)


def _check(results: Sequence[ForeignResult], options: ImportOptions) -> None:
    names = sorted({str(result.declared.name) for result in results})
    if options.declared.name and len(names) > 1:
        raise UserError(
            f"--name would merge {len(names)} benchmarks, such as {names[0]} and {names[1]}. Use --rename OLD=NEW."
        )
    hardware = sorted({str(name) for result in results if (name := result.declared.facts.get("accelerator"))})
    if options.declared.facts.get("accelerator") and len(hardware) > 1:
        raise UserError(f"--accelerator would merge {' and '.join(hardware)}. Use --rename OLD=NEW.")
    keys = sorted({key for result in results for key in (*result.declared.suspects, *result.declared.facts)})
    for key in options.label_from if results else ():
        if key not in keys:
            hint = did_you_mean(key, keys) or f" They have: {', '.join(keys) or 'none'}."
            raise UserError(f"--label-from {key}: the results have no such value.{hint}")


def _lookalikes(names: set[str]) -> Iterator[Note]:
    first: dict[str, str] = {}
    for name in sorted(names):
        if (other := first.setdefault(heading(name), name)) != name:
            message = f"{other!r} and {name!r} are stored as two benchmarks. If they are one, use --rename."
            yield Note("names-alike", message)


def _mixed_cases(runs: Sequence[Run]) -> Iterator[Note]:
    """Results of one series and one moment that differ in a column are most likely two cases of a matrix."""
    first: dict[tuple[str, datetime], Run] = {}
    names: dict[str, str] = {}
    for run in runs:
        other = first.setdefault((series_key(run), run.time), run)
        for key, value in run.suspects.items():
            if other.suspects.get(key, value) != value:
                names.setdefault(key, run.name)
    if names:
        key, name = next(iter(names.items()))
        message = (
            f"results of {name} with the same date differ in {', '.join(names)}, and are stored as one series. "
            f"If they are separate cases, undo this with `stepwatch store remove`, and give --label-from {key}."
        )
        yield Note("cases-mixed", message)


def _runs(reading: ParsedResults, options: ImportOptions, notes: list[Note]) -> Iterator[Run]:
    """Equal results are told apart by their turn, and those with no date keep their order."""
    given = options.declared
    undated = Counter(result.declared.name for result in reading.results if result.declared.time is None)
    time = given.time or reading.time or rundir.now()
    context = _context(given, reading.grows) if undated else Context()
    if undated and given.time is None and _context(given).run_id is None:
        message = (
            f"{reading.source} has no dates, so its runs are dated as the file is. --time gives another."
        )
        notes.append(Note("no-dates", message))
    turns: Counter[str] = Counter()
    for result in reading.results:
        declared = _declared(result.declared, options)
        # A file that grows is imported again every night: a later --time must not make its old rows new.
        dated_by_user = None if reading.grows or declared.time else given.time
        content = rundir.content_id(
            result.content, declared.name, declared.suite, declared.labels, dated_by_user
        )
        turns[content] += 1
        if declared.time is None:
            undated[result.declared.name] -= 1
            declared = replace(declared, time=time - timedelta(milliseconds=undated[result.declared.name]))
            if context.base_branch or not reading.grows:
                declared = replace(declared, context=context)
        yield _run(result.id or rundir.content_id(content, turns[content]), result, declared)


def _declared(own: Declared, options: ImportOptions) -> Declared:
    given, facts = options.declared, dict(own.facts)
    values = {**own.facts, **own.suspects}
    if "accelerator" in facts:
        facts["accelerator"] = options.rename.get(facts["accelerator"], facts["accelerator"])
    return replace(
        own,
        name=given.name or options.rename.get(str(own.name), own.name),
        suite=given.suite or own.suite,
        labels={**own.labels, **{key: str(values[key]) for key in options.label_from if key in values}}
        | dict(given.labels),
        facts=facts | dict(given.facts),
        context=replace(own.context, branch=given.context.branch or own.context.branch),
        control=own.control if own.control.metrics else given.control,
        warmup=own.warmup if given.warmup is None else given.warmup,
    )


def _run(run_id: str, result: ForeignResult, declared: Declared) -> Run:
    """Steps get today's rule. Figures keep the name of the rule that made them, which marks the seam."""
    if isinstance(result.measured, Steps):
        run = assemble(run_id, result.measured, declared, result.trainer)
    else:
        bare = assemble(run_id, Steps.of([], []), declared, result.trainer)
        run = replace(
            bare,
            control=result.declared.control,
            summary=result.measured,
            outcome="ok",
            diagnosis=None,
            warnings=(),
        )
    outcome = run.outcome if result.outcome == "ok" else result.outcome
    return replace(run, outcome=outcome, sources=(result.place,), warnings=(*run.warnings, *result.warnings))


def _without_own_uploads(runs: list[Run], workspace: Workspace) -> list[Run]:
    """A row that `export rocm-jax-db` made of a stored run stands for that run, and is no second one."""
    ci_runs = {run.context.run_id for run in runs if _is_table_row(run)}
    if not ci_runs:
        return runs
    since = min(run.time for run in runs) - timedelta(days=1)
    with workspace.open_store() as store:
        stored = store.newest_first(
            Selection(words=tuple({run.name.partition("[")[0] for run in runs}), since=since)
        )
        own = {_upload_key(info): info for info in stored if not _is_table_row(info)}
        matches = {run.id: own[_upload_key(run)] for run in runs if _upload_key(run) in own}
        return [run for run in runs if run.id not in matches] + list(store.with_steps(matches.values()))


def _is_table_row(run: RunInfo) -> bool:
    return any(table in source for source in run.sources for table in _ROCM_JAX_TABLES)


def _upload_key(run: RunInfo) -> tuple[object, ...]:
    when = run.context.run_id or run.time.replace(microsecond=0)
    return run.name.partition("[")[0], run.suspects.get("jax") or run.labels.get("jax"), when
