"""Reads whatever a training left behind, and stores nothing."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from stepwatch import rundir
from stepwatch.analysis.run.clocks import with_precise_seconds
from stepwatch.errors import UserError, missing_extra
from stepwatch.flows.read.assemble import run_of
from stepwatch.flows.read.files import JobOutput, TagFilter, read_groups
from stepwatch.flows.read.trackers import inputs
from stepwatch.model.masked import run_masker
from stepwatch.model.run import Declared, Note, Run
from stepwatch.readers.bytes.grouping import grouped, is_events
from stepwatch.readers.bytes.sources import InputFile
from stepwatch.readers.logs.reading import Reading
from stepwatch.trainers.pattern import check_pattern

_NOTHING_DECLARED, _ALL_TAGS = Declared(), TagFilter()
_NEXT = {
    "empty": "the file is empty. Capture both of the trainer's output streams, as with 2>&1.",
    "binary": "the file is binary, and neither an event file nor an archive. Name the trainer's log.",
    "damaged": "the file is damaged and cannot be unpacked. Copy or download it again.",
    "wandb": str(missing_extra("reading a run of Weights & Biases", "wandb")),
}


def analyze(
    paths: Sequence[str], declared: Declared = _NOTHING_DECLARED, tags: TagFilter = _ALL_TAGS
) -> list[Run]:
    """The runs in logs, event files, folders and archives. A path that holds none is an error."""
    runs, problems = analyze_each(paths, declared, tags)
    if problems:
        raise problems[0]
    return runs


def analyze_each(
    paths: Sequence[str], declared: Declared, tags: TagFilter
) -> tuple[list[Run], list[UserError]]:
    """The runs that the paths hold, and an error for each path that holds none."""
    check_pattern(declared.pattern, declared.control.metrics)
    # What a launcher saw, such as a time-out, is in a run directory but not in its logs.
    as_written = declared.warmup is None and declared.pattern is None and not declared.facts
    kept = {path: _run_directories(Path(path)) if as_written else [] for path in paths}
    with ExitStack() as stack:
        listed = {path: inputs(path, stack) for path in paths if not kept[path]}
        groups = grouped(source for files in listed.values() for source in files)
        found = read_groups(groups, declared.pattern, tags)
    runs = [run for each in _one_view_of_each_job(found) for run in _runs(each, declared)]
    used = {name: i for i, run in enumerate(runs) for name in run.sources}
    found_in = {source.name: each for each in found for source, _ in each.group.members}
    problems = []
    for path, files in listed.items():
        own = [source.name for source in files]
        theirs = list(dict.fromkeys(found_in[name] for name in own if name in found_in))
        damaged = [each for each in theirs if each.problem == "damaged"]
        if read := [used[name] for name in own if name in used]:
            last = runs[max(read)]
            runs[max(read)] = replace(last, warnings=(*last.warnings, *map(_left_out, damaged)))
        else:
            telling = (
                theirs
                if files and files[0].named
                else [*damaged, *(e for e in theirs if e.hint or e.from_events or e.problem == "wandb")]
            )
            whole = next(iter(telling), None)
            place = whole.group.members[0][0].name if whole else path
            problems.append(UserError(f"{place}: {_why_nothing(whole, declared)}"))
    return [*(_as_stored(folder) for folders in kept.values() for folder in folders), *runs], problems


def _left_out(damaged: JobOutput) -> Note:
    return Note("damaged-file", f"{damaged.group.members[0][0].name}: cannot be unpacked, and is left out.")


def _run_directories(path: Path) -> list[Path]:
    """The run directory at a path, or those in it if it holds nothing else."""
    try:
        folders = (
            [path]
            if rundir.is_finished(path)
            else sorted(
                set(path.iterdir())
                - {path / name for name in (rundir.DECISIONS, rundir.EVENTS, rundir.PACKS)}
            )
        )
        return folders if all(map(rundir.is_finished, folders)) else []
    except OSError:  # no folder, or an unreadable one: reading it as a log says which
        return []


def _as_stored(folder: Path) -> Run:
    run = rundir.read(folder)
    return replace(run, sources=tuple(str(folder / source) for source in run.sources))


def _why_nothing(found: JobOutput | None, declared: Declared) -> str:
    if found and found.problem:
        return _NEXT.get(found.problem, _NEXT["binary"])
    if found and found.from_events:
        return (
            "it has no training step: no loss, no step time and no other number that goes on. "
            "Check any tag patterns, have the trainer log more often, or name its log."
        )
    if declared.pattern:
        return "no line matches the pattern, and nothing shows why the run died. Try it on one step line."
    if found and found.hint:
        return f"the trainer is not recognised. {run_masker().text(found.hint)}"
    return (
        "no training steps found, and no sign of why the run died. Check that both output streams were captured, "
        "and that the program prints a line such as `step 3 loss 2.8`."
    )


def _runs(found: JobOutput, declared: Declared) -> list[Run]:
    group, runs, mask = found.group, [], run_masker()
    declared = replace(declared, name=declared.name or group.name)
    for index, reading in enumerate(found.readings):
        run_id = rundir.content_id(
            found.checksums, index, declared.name, declared.suite, declared.labels, declared.time
        )
        run = run_of(run_id, replace(reading, began=reading.began or group.members[0][0].written), declared)
        died = run.diagnosis and (reading.symptoms or (run.trainer and not found.from_events))
        if len(run.steps) or "performance" in run.facts or died:
            runs.append(mask(replace(run, sources=tuple(source.name for source, _ in group.members))))
    if len(runs) < 2 or found.from_events:
        return runs
    return [
        replace(run, warnings=(*run.warnings, _one_of_several(run, n, len(runs))))
        for n, run in enumerate(runs, 1)
    ]


def _one_of_several(run: Run, number: int, count: int) -> Note:
    message = f"{run.sources[0]} holds {count} runs, one after another, and this is number {number}."
    return Note("several-runs", f"{message} If it should hold one, have each start write a file of its own.")


def _one_view_of_each_job(found: list[JobOutput]) -> list[JobOutput]:
    """A folder may hold a job's log, its event files and its metrics file: one run, and the log tells most."""
    useful = [
        each
        for each in found
        if any(len(r.steps) or r.symptoms or r.facts or r.unfinished for r in each.readings)
    ]
    logs = [each for each in useful if not _is_side_file(each) and not each.group.members[0][0].named]
    for side in [each for each in useful if _is_side_file(each) and not each.group.members[0][0].named]:
        folder = side.group.folder
        # W&B keeps its copy of the log in `files`.
        above = [each for each in logs if each.group.folder in (folder / "files", folder, *folder.parents)]
        above = above or [
            e for e in useful if e.from_events and not side.from_events and folder in e.group.folder.parents
        ]
        nearest = [each for each in above if each.group.folder == max(e.group.folder for e in above)]
        matching = [each for each in nearest if _same_job(each.readings[-1], side.readings[-1])]
        if len(matching) == 1 and not _is_taken(matching[0], side):
            matching[0].readings[-1] = enriched(matching[0].readings[-1], side.readings[-1])
            matching[0].group.members.extend(side.group.members)
            useful.remove(side)
    return useful


def _is_side_file(found: JobOutput) -> bool:
    return found.from_events or found.group.key.endswith((".jsonl", ".json", ".csv"))


def _is_taken(log: JobOutput, side: JobOutput) -> bool:
    """Two runs of one tool beside one log are two jobs, of which it can describe only one."""
    kinds = {_kind_of(source) for source, _ in log.group.members}
    return side.from_events and _kind_of(side.group.members[0][0]) in kinds


def _kind_of(source: InputFile) -> str:
    return (
        "tracked"
        if source.is_tracked
        else "events"
        if is_events(source.name)
        else source.name.rpartition(".")[2]
    )


def _same_job(log: Reading, side: Reading) -> bool:
    names = {each.facts.get("run_name") for each in (log, side)} - {None}
    alike = log.trainer in (side.trainer, None) or side.trainer in (None, "tensorboard", "wandb", "mlflow")
    return alike and len(names) <= 1 and len(side.steps) > 0


def enriched(log: Reading, side: Reading) -> Reading:
    """A log's reading, with what another record of the same job adds."""
    if log.is_timed or (len(log.steps) and not side.is_timed):
        best = replace(log, steps=with_precise_seconds(log.steps, side.steps))
    else:
        best = replace(side, symptoms=[*log.symptoms, *side.symptoms], done=log.done or side.done)
    return replace(best, facts={**side.facts, **log.facts}, suspects=side.suspects | log.suspects)
