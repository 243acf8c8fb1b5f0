"""Find, read and compare profiles."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from statistics import median

from stepwatch import rundir
from stepwatch.analysis.profiles.profile_diff import difference
from stepwatch.analysis.profiles.slowdowns import slowdown_of
from stepwatch.analysis.verdicts.suspects import is_of_machine, suspects_of
from stepwatch.errors import UserError
from stepwatch.flows.keep.workspace import Workspace, names_a_path
from stepwatch.flows.read.profiles import has_profile, read_profile
from stepwatch.model.accelerator import CPU
from stepwatch.model.metrics import METRICS, STEP_TIME
from stepwatch.model.policy import SPEED
from stepwatch.model.profile import PROFILES, Difference, Profile
from stepwatch.model.run import Note, RunInfo
from stepwatch.model.series import series_key
from stepwatch.model.verdict import Verdict
from stepwatch.readers.profiles.files import may_be_profile
from stepwatch.store.history import runs_of_series
from stepwatch.store.store import Store

_LOOK_BACK = 60
"""Ordinary runs before a change among which one with a profile is looked for."""
_NOISE = 0.02
"""By what share two runs of one level may differ."""


def show(place: str, steps: int | None, workspace: Workspace) -> Profile:
    """The profile at a path, or that of a stored run."""
    return _side(place, steps, workspace)[0]


def diff(a: str, b: str, steps: Sequence[int], workspace: Workspace) -> Difference:
    """What changed between two profiles. `steps` gives one number for both, or one for each."""
    counts = [*steps, *steps, None, None] if len(steps) < 2 else steps
    (before, was), (after, now) = _side(a, counts[0], workspace), _side(b, counts[1], workspace)
    if was is None or now is None:
        return difference(before, after)
    return difference(before, after, median_step_times([was], [now]), (was.id, now.id))


def profiled(runs: Sequence[RunInfo], folders: Mapping[str, Path] | None = None) -> RunInfo | None:
    """The last of some runs whose profile is on this machine."""
    good = (run for run in reversed(runs) if run.outcome == "ok")
    return next((run for run in good if has_profile(_folder(run, folders))), None)


def explained(
    verdict: Verdict,
    before: Sequence[RunInfo],
    after: Sequence[RunInfo],
    folders: Mapping[str, Path] | None = None,
) -> Verdict:
    """A verdict with the difference between its sides' profiles, if both have one, and with why it is slower.

    Of each side, the last run that tells is used. `folders` holds, by run id, the profiles that are not in the home
    folder. One that cannot be read is a note.
    """
    verdict = _with_profile(verdict, before, after, folders)
    medians = median_step_times(before, after)
    if SPEED not in verdict.failed or not medians:
        return verdict
    was, now = medians
    is_of_step_time = verdict.figure in METRICS and METRICS[verdict.figure].is_step_time
    if is_of_step_time and verdict.change and abs(now / (1 + verdict.change) - was) <= _NOISE * was:
        was = now / (1 + verdict.change)  # the same change, so both state the same size
    traced = verdict.profile.slowdown if verdict.profile else None
    return replace(verdict, slowdown=slowdown_of(before, after, (was, now), traced))


def _with_profile(
    verdict: Verdict, before: Sequence[RunInfo], after: Sequence[RunInfo], folders: Mapping[str, Path] | None
) -> Verdict:
    was, now = profiled(before, folders), profiled(after, folders)
    if was is None or now is None or was.id == now.id:
        return verdict
    try:
        old, new = (profile_of(run, None, _folder(run, folders)) for run in (was, now))
    except (UserError, OSError) as error:
        note = Note("profile-unreadable", f"no breakdown by kernel: {error}")
        return replace(verdict, reasons=(*verdict.reasons, note))
    return replace(verdict, profile=difference(old, new, median_step_times(before, after), (was.id, now.id)))


def sides_of(
    verdict: Verdict, store: Store, until: datetime | None = None
) -> tuple[list[RunInfo], list[RunInfo]]:
    """The runs that explain a verdict. On each side of its change, the nearest to that comes last.

    They are the last good and the first bad run, and the profiled ones that no other change parts from those.
    """
    ends = store.infos(filter(None, (verdict.last_good, verdict.first_bad)))
    if len(ends) < 2:
        return [], []
    good, bad = ends
    proposed = bad.context.base_branch is not None
    causes = {suspect.key: suspect.before for suspect in verdict.suspects if not is_of_machine(suspect.key)}
    before: list[RunInfo] = []
    after: list[RunInfo] = []
    for run, latest in _profiled_runs(bad, store, until, verdict.run):
        restored = causes and all(suspects_of(run).get(key) == value for key, value in causes.items())
        is_its_branch = not proposed or run.context.branch == bad.context.branch
        if not run.context.base_branch and (proposed or restored or run.time < bad.time):
            side, is_near = before, restored or _is_level_with(latest, good, bad)
        elif run.context.base_branch == bad.context.base_branch and run.time >= bad.time and is_its_branch:
            side, is_near = after, proposed or _is_level_with(latest, bad, good)
        else:
            continue
        if is_near and run.id not in (good.id, bad.id):
            side.append(run)
    return [*before, good], [*reversed(after), bad]


def _is_level_with(run: RunInfo | None, side: RunInfo, other_side: RunInfo) -> bool:
    """Whether a run's steps take as long as those on one side of a change, as far as that is known."""
    own, level, other = (each and each.summary.value_of(STEP_TIME) for each in (run, side, other_side))
    is_ordinary = run and run.outcome == "ok" and not run.trial and not run.context.base_branch
    if not (is_ordinary and own and level and other):
        return True
    return abs(own - level) <= max(abs(other - level) / 2, _NOISE * level)


def _profiled_runs(
    of: RunInfo, store: Store, until: datetime | None, last_bad: str | None
) -> list[tuple[RunInfo, RunInfo | None]]:
    """Of a run's series: those that were made for a profile, and ordinary ones that were imported with one.

    A profiler slows its run, so each comes with the ordinary run that was the latest at its time.
    """
    runs = runs_of_series(store, series_key(of), until)
    ordinary = [run for run, trial in runs if not trial]
    first, last = (ordinary.index(run) if run in ordinary else -1 for run in (of.id, last_bad))
    imported = set(rundir.having(PROFILES, ordinary[max(first - _LOOK_BACK, 0) : last + 1]))
    pairs, latest = {}, ""
    for run, trial in runs:
        latest = latest if trial else run
        if trial == "profile" or run in imported:
            pairs[run] = latest
    infos = {run.id: run for run in store.infos({*pairs, *pairs.values()} - {""})}
    return [(infos[run], infos.get(latest)) for run, latest in pairs.items() if run in infos]


def median_step_times(*sides: Sequence[RunInfo]) -> tuple[float, float] | None:
    """Of the runs that no profiler slowed, if both sides have such."""
    for wanted in (False, True):
        timed = [
            [
                run.summary.step_time.median
                for run in side
                if run.summary.step_time and (wanted or run.trial != "profile")
            ]
            for side in sides
        ]
        if all(timed):
            return median(timed[0]), median(timed[1])
    return None


def _folder(run: RunInfo, folders: Mapping[str, Path] | None = None) -> Path:
    return (folders or {}).get(run.id) or _kept_in(run.id)


def _devices(run: RunInfo) -> int:
    """A CPU that is split into devices is still one in a profile."""
    return 0 if run.facts.get("accelerator") == CPU else int(run.facts.get("devices", 0))


def _kept_in(run_id: str) -> Path:
    return rundir.path_of(run_id) / PROFILES


def _side(place: str, steps: int | None, workspace: Workspace) -> tuple[Profile, RunInfo | None]:
    if names_a_path(place) or may_be_profile(place):
        run = rundir.read(Path(place)) if rundir.is_finished(Path(place)) else None
        return (profile_of(run, steps, Path(place)) if run else read_profile(place, steps)), run
    if stored := profiled(workspace.find([place])):
        return profile_of(stored, steps), stored
    raise UserError(
        f"{place}: no such file, and no stored run with a profile here. Make one with `run --profile`."
    )


def profile_of(run: RunInfo, steps: int | None = None, folder: Path | None = None) -> Profile:
    """That of a stored run. rocprofv3 marks no steps, and watches a whole run."""
    if steps or run.facts.get("profiler") != "rocprofv3" or not run.summary.count:
        return read_profile(str(folder or _folder(run)), steps, _devices(run))
    profile = read_profile(str(folder or _folder(run)), run.summary.count, _devices(run))
    note = Note(
        "whole-run", "rocprofv3 watched the whole run, so start-up and autotuning are shared among its steps."
    )
    return replace(profile, notes=(*profile.notes, note))
