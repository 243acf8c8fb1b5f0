"""Compare two sets of runs."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from stepwatch import rundir
from stepwatch.analysis.gate.curves import curves_of, each_by_itself
from stepwatch.analysis.gate.lines import joined, line_of, newest_branch
from stepwatch.analysis.gate.standing import noise_of
from stepwatch.analysis.gate.subjects import Subject
from stepwatch.analysis.stats.estimates import LEVEL, Noise
from stepwatch.analysis.verdicts.comparison import compare_runs
from stepwatch.analysis.verdicts.pairing import Pair, pair_up
from stepwatch.errors import UserError
from stepwatch.flows.judge.archive import StoreArchive
from stepwatch.flows.judge.levels import at_levels
from stepwatch.flows.judge.profiles import explained
from stepwatch.flows.keep import decisions
from stepwatch.flows.keep.workspace import Workspace, names_a_path, require
from stepwatch.flows.read.analyze import analyze
from stepwatch.model.decision import set_aside
from stepwatch.model.policy import LEARNING
from stepwatch.model.profile import PROFILES
from stepwatch.model.run import Control, Declared, Note, RunInfo
from stepwatch.model.series import HARDWARE, WORKLOAD, case_of, differences, identity
from stepwatch.model.verdict import Kind, Verdict, rank
from stepwatch.store.history import read_histories
from stepwatch.store.selection import Selection, parse
from stepwatch.store.store import Store
from stepwatch.suite.policies import Policies
from stepwatch.text import count

_FACTS = ("trainer", *WORKLOAD, *HARDWARE)
_EXPERIMENTS = ("ab", "bisect", "tune", "manual")
_SLOWED = ("speed", "stalls", "compilation")
"""The checks whose figures a profiler changes."""
_WITH_STEPS = 12
"""How many of a stored side's newest runs have their loss curves compared."""


def compare(
    a: str,
    b: str,
    policies: Policies,
    *,
    per_token: bool = False,
    warmup: int | None = None,
    workspace: Workspace,
) -> list[Verdict]:
    """Judge each case of `b` against `a`, worst first. A side is a path, a run id or a selection."""
    if not (a.strip() and b.strip()):
        raise UserError("A side is empty. Give a path, a run id or a selection.")
    declared = Declared(warmup=warmup, control=Control(metrics=policies.metrics_to_read(None)))
    with workspace.open_store() as store:
        aside = set_aside(decisions.known(store, workspace))
        (before, not_before), (after, not_after) = (_side(text, store, declared, aside) for text in (a, b))
        left_out = Counter({run.id: _case(run) for run in (*not_before, *not_after)}.values())
        pairs = pair_up(before, after, named_by_file=names_a_path(a) or names_a_path(b))
        level = LEVEL / max(sum(bool(pair.before and pair.after) for pair in pairs), 1)
        noises = _history_noises(store, [(pair.before or pair.after)[-1] for pair in pairs], policies, aside)
        verdicts = []
        for (pair, of_levels), noise in zip(
            at_levels(pairs, (a, b), policies, workspace), noises, strict=True
        ):
            timed = _to_time(pair)
            verdict = compare_runs(
                pair.name,
                timed.before if names_a_path(a) else _with_steps(store, timed.before),
                timed.after if names_a_path(b) else _with_steps(store, timed.after),
                policies.of_log((pair.after or pair.before)[-1]),
                history=noise,
                level=level,
                per_token=per_token,
            )
            if verdict.verdict not in ("unchanged", "incomparable"):
                alone = len(pairs) == 1
                folders = _profile_folders(a, pair.before, alone) | _profile_folders(b, pair.after, alone)
                verdict = explained(verdict, pair.before, pair.after, folders)
            verdict = replace(verdict, reasons=(*verdict.reasons, *of_levels))
            verdicts.append(_without(_under_profiler(verdict, timed), pair, left_out))
    return sorted(verdicts, key=rank)


def _to_time(pair: Pair) -> Pair:
    """A profiler slows the run that it watches, so such runs count only where a side has no other."""
    for wanted in (False, True):
        sides = [[run for run in side if (run.trial == "profile") == wanted] for side in pair[1:]]
        if all(sides):
            return Pair(pair.name, *sides)
    return pair


def _under_profiler(verdict: Verdict, timed: Pair) -> Verdict:
    sides = {"A": timed.before, "B": timed.after}
    slowed = [name for name, runs in sides.items() if runs and runs[0].trial == "profile"]
    if not slowed or verdict.change is None:
        return verdict
    if len(slowed) == len(sides):
        note = Note("profiled", "a profiler slowed both sides: take the size of the change from plain runs")
        return replace(verdict, reasons=(*verdict.reasons, note))
    note = Note("profiled", f"a profiler slowed {slowed[0]} alone: run it again without one")
    failed = tuple(check for check in verdict.failed if check not in _SLOWED)
    kind: Kind = "regressed" if failed else "inconclusive"
    findings = tuple(replace(f, kind="inconclusive") if f.check in _SLOWED else f for f in verdict.findings)
    return replace(verdict, verdict=kind, failed=failed, findings=findings, reasons=(note, *verdict.reasons))


def _profile_folders(text: str, runs: Sequence[RunInfo], alone: bool) -> dict[str, Path]:
    """Where runs that were read from a path may have profiles. A loose trace belongs to a folder's only case."""
    if not names_a_path(text):
        return {}
    own = {run.id: folder / PROFILES for run in runs if (folder := _run_directory(run))}
    return own or ({runs[-1].id: Path(text)} if alone else {})


def _run_directory(run: RunInfo) -> Path | None:
    logs = (Path(source).parent for source in run.sources)
    return next((f.parent for f in logs if f.name == rundir.LOGS and rundir.is_finished(f.parent)), None)


def _as_launched(run: RunInfo) -> RunInfo:
    """With what a run directory knows and its logs do not tell, such as the name and that a profiler ran."""
    folder = _run_directory(run)
    try:
        own = rundir.read(folder) if folder else run
    except UserError:  # the logs were read, and they are enough
        return run
    facts, suspects = {**own.facts, **run.facts}, {**own.suspects, **run.suspects}
    return replace(
        run,
        name=own.name,
        labels=own.labels,
        trial=own.trial,
        facts=facts,
        suspects=suspects,
        control=own.control,
    )


def _side(
    text: str, store: Store, declared: Declared, aside: Collection[str]
) -> tuple[Sequence[RunInfo], Sequence[RunInfo]]:
    """The runs to judge, and the selected ones that are left out."""
    if names_a_path(text):
        return [_as_launched(run) for run in analyze([text], declared)], []
    try:
        selection = parse(text, cases=store.titles())
        selected = require(store, selection)
    except UserError as error:
        raise UserError(f"{text}: no such file or folder, and no stored run. {error}") from None
    if not any(run.trial in _EXPERIMENTS or run.context.base_branch or run.id in aside for run in selected):
        return selected, []
    valid = {**selection.unwanted, "id": (*selection.unwanted.get("id", ()), *aside)}
    plain = store.select(
        _mainline(selection if selection.id_prefixes else replace(selection, unwanted=valid))
    )
    cases, ids = set(map(_case, plain)), {run.id for run in plain}
    only = [run for run in selected if _case(run) not in cases]
    return [*plain, *only], [run for run in selected if _case(run) in cases and run.id not in ids]


def _mainline(selection: Selection) -> Selection:
    """Without the runs of experiments and pull requests, which are no repeats, unless it asks for them."""
    asked = selection.wanted.keys()
    if selection.id_prefixes or asked & {"id", "trial"}:
        return selection
    unwanted = {**selection.unwanted, "trial": (*selection.unwanted.get("trial", ()), *_EXPERIMENTS)}
    if not asked & {"branch", "base_branch", "commit"}:
        unwanted["base_branch"] = (*unwanted.get("base_branch", ()), "?*")
    return replace(selection, unwanted=unwanted)


def _case(run: RunInfo) -> str:
    return case_of(identity(run))


def _without(verdict: Verdict, pair: Pair, left_out: Counter[str]) -> Verdict:
    cases = set(map(_case, (*pair.before, *pair.after))) if left_out else set()
    if not (runs := sum(left_out[case] for case in cases)):
        return verdict
    message = (
        f"left out {count(runs, 'run')} of experiments or pull requests, or set aside; "
        "an id, trial= or branch= selects them"
    )
    return replace(verdict, reasons=(*verdict.reasons, Note("runs-left-out", message)))


def _with_steps(store: Store, runs: Sequence[RunInfo]) -> list[RunInfo]:
    return [*runs[:-_WITH_STEPS], *store.with_steps(runs[-_WITH_STEPS:])]


def _history_noises(
    store: Store, runs: Sequence[RunInfo], policies: Policies, aside: Collection[str]
) -> list[dict[str, Noise]]:
    """For each run and by check, the noise of its series, where the store has enough of it."""
    stored, curves = store.series(), []
    cases = {key: case_of(series) for key, series in stored.items()}
    for i, run in enumerate(runs):
        own = identity(run)
        alike = {
            key: s for key, s in stored.items() if cases[key] == case_of(own) and not differences(s, own)
        }
        if not alike and None not in (own[key] for key in (*WORKLOAD, "devices")):  # a log under any name
            alike = {key: s for key, s in stored.items() if all(s[fact] == own[fact] for fact in _FACTS)}
            alike = alike if len({cases[key] for key in alike}) == 1 else {}
        histories = joined(read_histories(store, alike), {})
        if len(histories) == 1 and (branch := newest_branch(histories[0], proposals=False)):
            valid = histories[0].without(aside)
            if line := line_of(valid, *branch):
                found = curves_of(Subject(line, run, policies.of_log(run)), StoreArchive(store))
                curves += [(i, curve) for curve in found if len(curve.runs) >= LEARNING]
    noises: list[dict[str, Noise]] = [{} for _ in runs]
    followed = each_by_itself([curve for _, curve in curves])
    for i, curve in curves:
        if curve.scale.unit is None and curve.check.name != "stalls":
            noises[i][curve.check.name] = noise_of(followed.get(curve, curve))
    return noises
