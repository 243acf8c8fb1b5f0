"""Which runs of one side of a comparison face which runs of the other."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from stepwatch.analysis.verdicts.comparison import unlike
from stepwatch.model.run import RunInfo
from stepwatch.model.series import title

_REPEAT_NUMBER = re.compile(
    r"(\b|_)(run|rep|repeat|seed|try)?[-_. #]*\d[-\d_.:T]*$|(?<=run)\d+$|\b[a-z]$",
    re.IGNORECASE,
)
_COUNTED = re.compile(r"(.*[A-Za-z])(\d+)")
_OTHER_CASE = 1.5

Runs = list[RunInfo]


class Pair(NamedTuple):
    """One side may be empty."""

    name: str
    before: Runs
    after: Runs


def pair_up(before: Sequence[RunInfo], after: Sequence[RunInfo], *, named_by_file: bool) -> list[Pair]:
    """Cases go by name and labels, less the labels that tell the two sides apart.

    A file's name is weaker evidence: `run1.log` and `run2.log` are repeats, and so are any files of one
    workload whose names the other side does not have.
    """
    shared = _shared_labels(before, after)
    stems = _stems({run.name for run in (*before, *after)})
    apart = _numbered_cases(before, after, stems)

    def case_name(run: RunInfo) -> str:
        return stems[run.name] if named_by_file and stems[run.name] not in apart else run.name

    names = [set(map(case_name, side)) for side in (before, after)]
    by_name = bool(names[0] & names[1]) or (not named_by_file and max(map(len, names)) > 1)
    cases: dict[str, tuple[Runs, Runs]] = defaultdict(lambda: ([], []))
    for side, runs in enumerate((before, after)):
        for run in runs:
            name = case_name(run) if by_name else ""
            labels = {key: run.labels[key] for key in shared if key in run.labels}
            cases[title(name, labels)][side].append(run)
    return [Pair(_name(a, b, shared), a, b) for sides in cases.values() for a, b in _by_workload(*sides)]


def _stems(names: Collection[str]) -> dict[str, str]:
    """Each name without the number of its repeat.

    A number that touches a word is one only where the count begins: `train1` and `train2`, not `llama2` and `llama3`.
    """
    counted = {name: match for name in names if (match := _COUNTED.fullmatch(name))}
    begun = {match[1] for match in counted.values() if match[2].lstrip("0") in ("", "1")}
    stems = {name: re.sub(r"[-_. ]+$", "", _REPEAT_NUMBER.sub("", name)) for name in names}
    return stems | {
        name: match[1] for name, match in counted.items() if match[1] in begun and stems[name] == name
    }


def _numbered_cases(
    before: Sequence[RunInfo], after: Sequence[RunInfo], stems: Mapping[str, str]
) -> set[str]:
    """Stems whose numbers are no repeats: `llama-70` is far slower than `llama-7` on both sides."""

    def extremes(runs: Sequence[RunInfo]) -> set[tuple[str, str]]:
        times: dict[str, list[tuple[float, str]]] = defaultdict(list)
        for run in runs:
            if run.outcome == "ok" and run.summary.step_time:
                times[stems[run.name]].append((run.summary.step_time.median, run.name))
        ends = ((min(found), max(found)) for found in times.values())
        return {(fast[1], slow[1]) for fast, slow in ends if slow[0] > _OTHER_CASE * fast[0]}

    return {stems[fast] for fast, _ in extremes(before) & extremes(after)}


def _shared_labels(before: Sequence[RunInfo], after: Sequence[RunInfo]) -> list[str]:
    """Those that have one value a side are what is being compared, and do not make cases."""

    def values(runs: Sequence[RunInfo], key: str) -> set[str | None]:
        return {run.labels.get(key) for run in runs}

    keys = dict.fromkeys(key for run in (*before, *after) for key in run.labels)
    return [
        key
        for key in keys
        if len(a := values(before, key)) > 1 or values(after, key) == a or len(values(after, key)) > 1
    ]


def _by_workload(before: Runs, after: Runs) -> Iterator[tuple[Runs, Runs]]:
    """Like faces like; one group left over on each side face each other."""
    olds, news = _groups(before), _groups(after)
    for old in list(olds):
        if new := next((group for group in news if not unlike(old[0], group[0])), None):
            olds, news = [g for g in olds if g is not old], [g for g in news if g is not new]
            yield sorted(old, key=_time), sorted(new, key=_time)
    if len(olds) == len(news) == 1:
        yield sorted(olds[0], key=_time), sorted(news[0], key=_time)
    else:
        yield from ((group, []) for group in olds)
        yield from (([], group) for group in news)


def _groups(runs: Runs) -> list[Runs]:
    """Each is led by the run that tells most about itself."""
    groups: list[Runs] = []
    for run in sorted(runs, key=lambda run: -len(run.facts)):
        if group := next((group for group in groups if not unlike(group[0], run)), None):
            group.append(run)
        else:
            groups.append([run])
    return groups


def _time(run: RunInfo) -> float:
    return run.time.timestamp()


def _name(before: Runs, after: Runs, shared: list[str]) -> str:
    runs = after or before
    names = {run.name for run in runs}
    stems = set(_stems(names).values())
    name = (
        runs[0].name if len(names) == 1 else (len(stems) == 1 and stems.pop()) or runs[0].facts.get("model")
    )
    return title(
        str(name or "repeats"), {key: runs[0].labels[key] for key in shared if key in runs[0].labels}
    )
