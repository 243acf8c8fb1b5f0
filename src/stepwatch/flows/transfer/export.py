"""Runs out to other tools. Each export returns what its user should be told."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from stepwatch.exchange import perf_csv, tidy_csv
from stepwatch.exchange.summary_json import logged_samples, summary_json
from stepwatch.flows.keep import decisions
from stepwatch.flows.keep.workspace import Workspace, names_a_path, require
from stepwatch.model.decision import set_aside
from stepwatch.model.run import Declared, Note, Run, RunInfo
from stepwatch.services.outputs import output_file
from stepwatch.text import count

LATEST = ("latest=1", "trial=")
"""The selection of an export that names none: the newest ordinary run of each case."""
_USUAL_COLUMNS = tidy_csv.Choice()


def are_paths(words: Sequence[str]) -> bool:
    """Whether some words name logs and not stored runs: each is a file, or a folder written with a slash."""
    return bool(words) and all(names_a_path(word) and not _is_bare_folder(word) for word in words)


def _is_bare_folder(word: str) -> bool:
    """A benchmark often has a folder of its name, which must not be exported in place of its stored runs."""
    return "/" not in word and Path(word).is_dir()


def select(words: Sequence[str], workspace: Workspace, default: Sequence[str] = LATEST) -> list[Run]:
    """Stored runs, or the runs in some logs."""
    if are_paths(words):
        from stepwatch.flows.read.analyze import analyze

        return analyze(words, Declared())

    return workspace.load(words or default)


def summary_of_logs(runs: Sequence[Run], warmup: int | None) -> tuple[str, list[Note]]:
    """`summary.json` for runs that were just read from logs.

    With `warmup` 0 it is the workflow script's to the byte. That counts a step as often as it was printed,
    which only the logs can tell, so they are read again.
    """
    samples = {}
    for run in runs if warmup == 0 else ():
        logs = [Path(source) for source in run.sources if source.endswith(".log")]
        if len(logs) == 1 and logs[0].is_file():
            with logs[0].open("rb") as lines:
                samples[run.id] = logged_samples(lines)
    return summary_json(runs, warmup, samples)


def csv_of(
    words: Sequence[str], workspace: Workspace, per_step: bool, columns: Sequence[str] = ()
) -> tuple[str, list[Note]]:
    """Tidy CSV of a selection, by default of every run. A table of runs keeps little of each in memory."""
    if are_paths(words):
        return csv_of_runs(select(words, workspace), per_step, tidy_csv.Choice(columns))
    selection = workspace.selection(*words)
    with workspace.open_store() as store:
        choice = tidy_csv.Choice(columns, set_aside(decisions.known(store, workspace)))
        if per_step:
            return csv_of_runs(list(store.with_steps(require(store, selection))), per_step, choice)
        [newest] = require(store, selection, limit=1)
        infos = [
            newest if info.id == newest.id else _with_suspects(info, choice.among(info.suspects))
            for info in store.newest_first(selection)
        ]
    return tidy_csv.runs_csv(infos[::-1], choice), []


def _with_suspects(run: RunInfo, keys: Sequence[str]) -> RunInfo:
    return replace(run, suspects={key: run.suspects[key] for key in keys})


def csv_of_runs(
    runs: Sequence[Run], per_step: bool, choice: tidy_csv.Choice = _USUAL_COLUMNS
) -> tuple[str, list[Note]]:
    if not per_step:
        return tidy_csv.runs_csv(runs, choice), []
    bare = sum(not len(run.steps) for run in runs)
    notes = [Note("no-steps", f"Left out: {count(bare, 'run')} with no steps.")] if bare else []
    return tidy_csv.steps_csv(runs, choice), notes


def append_perf_csv(runs: Sequence[Run], path: str) -> list[Note]:
    """Add runs to MAD's `perf.csv`."""
    added = len(perf_csv.append(output_file(path), runs))
    return [Note("exported", f"Added {count(added, 'run')} to {path}; {len(runs) - added:,} already there.")]
