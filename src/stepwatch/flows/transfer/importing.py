"""Into the store: logs, run directories, and other tools' results."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path

from stepwatch.errors import UserError
from stepwatch.exchange import files
from stepwatch.exchange.results import ParsedResults, StreamedResults
from stepwatch.flows.keep import events, packs
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.read import artifacts
from stepwatch.flows.read.analyze import analyze_each
from stepwatch.flows.read.files import TagFilter
from stepwatch.flows.transfer.foreign import Converter, Offer, check_options, of_this_job
from stepwatch.flows.transfer.foreign import ImportOptions as ImportOptions
from stepwatch.flows.transfer.intake import Imported, Intake
from stepwatch.flows.transfer.profiles import keep_profiles
from stepwatch.model.masked import run_masker
from stepwatch.model.run import Declared, Note, Run, RunInfo
from stepwatch.store.selection import Selection
from stepwatch.text import is_version

ROCM_JAX_DB = "rocm-jax-db"
_ROCM_JAX_TABLES = ("/ci_model_runs:", "/perf_runs:")


def import_runs(
    sources: Sequence[str], options: ImportOptions, workspace: Workspace, *, keep_all: bool = True
) -> Imported:
    """Read files, folders and databases, and store their runs. A table that is refused stops all before that.

    Without `keep_all`, a long table is never in memory as a whole.
    """
    imported, carried, readings, logs = Imported(), [], list[ParsedResults](), []
    refusals: list[str] = []
    with ExitStack() as stack:
        for source in sources:
            try:
                found = artifacts.carried_in(source, imported.problems, stack)
            except UserError as error:
                refusals.append(str(error))
                continue
            if found:
                carried.append(found)
            elif (results := _read(source, options.hints)) is not None:
                check_options(results, options)
                readings += results
            else:
                logs.append(source)
        of_logs, unread = _read_logs(logs, of_this_job(options.declared)) if logs else ([], [])
        refusals += unread
        if refusals and not (of_logs or readings or carried):
            raise UserError("\n".join(refusals))
        imported.problems += refusals
        decided = [decision for each in carried for decision in each.decisions]
        intake = Intake(imported, decided, workspace, options.restore, keep_all)
        for each in carried:
            _take_carried(each, intake, imported.problems)
        converter = Converter(options, imported.notes)
        for reading in readings:
            offers = converter.offers(reading)
            intake.take(
                offers if isinstance(reading, StreamedResults) else _without_own_uploads(offers, workspace)
            )
            imported.problems += reading.problems
            imported.notes += reading.notes
        if of_logs:
            imported.notes += keep_profiles(logs, list(filter(intake.admits, of_logs)))
            intake.take_logs(of_logs, dated_by_user=options.declared.time is not None)
        intake.finish()
        _take_record(carried, workspace, imported.problems)
    imported.notes += _unheeded(options.declared.suspects, imported.runs, workspace)
    if not (imported.total or imported.problems or imported.notes or decided):
        raise UserError(f"{', '.join(map(_shown, sources))}: there are no results in it.")
    return imported


def _read_logs(paths: list[str], declared: Declared) -> tuple[list[Run], list[str]]:
    """Their runs, and what is wrong with the others. A path that cannot even be opened is taken out of `paths`."""
    try:
        runs, problems = analyze_each(paths, declared, TagFilter())
    except UserError:
        refused = {path: why for path in paths if path != "-" and (why := _refusal(path, declared))}
        if not refused or len(refused) == len(paths):
            raise
        paths[:] = [path for path in paths if path not in refused]
        runs, problems = analyze_each(paths, declared, TagFilter())
        problems += refused.values()
    return runs, list(map(str, problems))


def _refusal(path: str, declared: Declared) -> UserError | None:
    try:
        analyze_each([path], declared, TagFilter())
    except UserError as error:
        return error
    return None


def _unheeded(stated: Mapping[str, str], runs: Sequence[Run], workspace: Workspace) -> Iterator[Note]:
    """A note for each `--suspect` that some run, as it is stored, does not have."""
    if not stated:
        return
    with workspace.open_store() as store:
        stored = store.infos(run.id for run in runs)
    for key, value in run_masker().suspects(stated).items():
        if other := next((run for run in stored if not is_version(run.suspects.get(key, ""), value)), None):
            message = (
                f"--suspect {key}={value} does not count for run {other.id[:10]}, which has "
                f"{other.suspects.get(key) or 'none'}. What a log shows outranks it, and a stored run stays as it is."
            )
            yield Note("not-as-declared", message)


def _take_carried(carried: artifacts.Carried, intake: Intake, problems: list[str]) -> None:
    for run in filter(intake.admits, carried.runs):
        carried.copy_files(run.id)
    intake.take(map(Offer, carried.runs))
    intake.take(
        Offer(run) for folder in carried.packs for pack in packs.each_in(folder, problems) for run in pack
    )


def _take_record(carried: Sequence[artifacts.Carried], workspace: Workspace, problems: list[str]) -> None:
    incidents = [own for each in carried for own in each.incidents]
    posts = [path for each in carried for path in each.posts]
    if incidents or posts or any(each.decisions for each in carried):
        with workspace.delivering() as store:
            events.take_in(store, incidents, posts, workspace, problems)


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


def _without_own_uploads(offers: Iterable[Offer], workspace: Workspace) -> list[Offer]:
    """A row that `export rocm-jax-db` made of a stored run stands for that run, and is no second one."""
    offers = list(offers)
    runs = [offer.run for offer in offers]
    if not any(map(_is_table_row, runs)):
        return offers
    since = min(run.time for run in runs) - timedelta(days=1)
    with workspace.open_store() as store:
        stored = store.newest_first(
            Selection(words=tuple({run.name.partition("[")[0] for run in runs}), since=since)
        )
        own = {_upload_key(info): info for info in stored if not _is_table_row(info)}
        matches = {run.id: own[_upload_key(run)] for run in runs if _upload_key(run) in own}
        others = [offer for offer in offers if offer.run.id not in matches]
        return [*others, *map(Offer, store.with_steps(matches.values()))]


def _is_table_row(run: RunInfo) -> bool:
    return any(table in source for source in run.sources for table in _ROCM_JAX_TABLES)


def _upload_key(run: RunInfo) -> tuple[object, ...]:
    when = run.context.run_id or run.time.replace(microsecond=0)
    return run.name.partition("[")[0], run.suspects.get("jax") or run.labels.get("jax"), when
