"""The stored sides of a comparison, each cut down to the level that a results table would show for it."""

from collections.abc import Iterator, Sequence

from stepwatch.analysis.verdicts.assumed import nights_in
from stepwatch.analysis.verdicts.comparison import measurer
from stepwatch.analysis.verdicts.pairing import Pair
from stepwatch.analysis.views.cells import CellSource
from stepwatch.flows.judge.check import NothingToJudge, check
from stepwatch.flows.keep.workspace import Workspace, names_a_path
from stepwatch.model.run import Note, RunInfo
from stepwatch.model.series import series_key
from stepwatch.suite.policies import Policies

_NEWEST_LEVEL = Note("newest-level", "each side is the newest level of its runs, as in `stepwatch table`")


def at_levels(
    pairs: Sequence[Pair], texts: tuple[str, str], policies: Policies, workspace: Workspace
) -> Iterator[tuple[Pair, list[Note]]]:
    """Files, runs that are named by their ids, and the repeats of one night stay as they are."""
    cuts = [not (names_a_path(text) or workspace.selection(text).id_prefixes) for text in texts]
    sides = [
        [(side, cut and nights_in(side) > 1) for side, cut in zip(pair[1:], cuts, strict=True)]
        for pair in pairs
    ]
    sources = _sources([side[-1] for two in sides for side, is_long in two if is_long], policies, workspace)
    for pair, two in zip(pairs, sides, strict=True):
        before, after = (_level_of(side, sources) if is_long else side for side, is_long in two)
        is_whole = (len(before), len(after)) == (len(pair.before), len(pair.after))
        yield Pair(pair.name, before, after), [] if is_whole else [_NEWEST_LEVEL]


def _sources(
    runs: Sequence[RunInfo], policies: Policies, workspace: Workspace
) -> dict[str, list[CellSource]]:
    """By stored series: the lines that hold it, on the branches of some runs."""
    found: dict[str, list[CellSource]] = {}
    path = policies.suite.document.path if policies.suite else None
    for branch in {run.context.branch for run in runs if not run.context.base_branch}:
        words = [f"series={series_key(run)}" for run in runs if run.context.branch == branch]
        words += [f"branch={branch}"] if branch else []
        try:
            checked = check(words, suite=path, workspace=workspace, every_run=True)
        except NothingToJudge:
            continue
        for loaded, suite in checked.suites:
            for subject in loaded.asked:
                source = CellSource(subject, suite, subject.history, {}, None)
                for key in subject.history.keys:
                    found.setdefault(key, []).append(source)
    return found


def _level_of(side: list[RunInfo], sources: dict[str, list[CellSource]]) -> list[RunInfo]:
    """With its profiles, and the runs that failed since. A side that ends in a trial stays whole.

    Another tool's figures have a level of their own, since the comparison chooses between those and ours.
    """
    good = [run for run in side if run.outcome == "ok" and run.trial != "profile"]
    for source in sources.get(series_key(good[-1]), ()) if good else ():
        if good[-1].id in source.runs["id"]:
            by_rule = ({run.id for run in good if measurer(run) == rule} for rule in set(map(measurer, good)))
            kept = {run for ids in by_rule for run in source.level_among(ids)}
            began = min(run.time for run in good if run.id in kept)
            kept |= {run.id for run in side if run.trial == "profile"}
            return [run for run in side if run.id in kept or (run.outcome != "ok" and run.time >= began)]
    return side
