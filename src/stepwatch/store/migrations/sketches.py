"""Puts an incident of format 2 together again from its traces: a row of the view, decisions, posts, and its id.

That format worked incidents out afresh each time, so it kept no figures. The gate fills them in later.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from stepwatch.model.times import moment
from stepwatch.store.migrations.earlier import Earlier, Json, PostRow

_CHECKS = {
    "fails": "outcome",
    "has stopped reporting": "silence",
    "breaks a limit": "limits",
    "stalls more": "stalls",
    "takes longer to start": "compilation",
    "needs more memory": "memory",
    "has another loss curve": "loss",
}
"""By the words of a headline."""
_HEADLINE = re.compile(
    rf"(?P<subject>.*?) (?:(?P<words>{'|'.join(_CHECKS)})|is a slow host: runs on it take (?P<host>[\d.]+)?.*"
    r"|is (?:(?P<size>[\d.]+)% |\S+ )?(?:slower|worse in (?P<metric>.+?)))(?:, and [\d,]+ more cases? \w+ with it)?",
    re.DOTALL,
)
_KINDS = {"outcome": "failure", "silence": "silence"}
_LEAST_SILENCE = 2 * 86400
_RUNS_TO_NOTICE = 4
"""Where only the run that raised a regression is known, it is taken to have begun within so many."""


class EarlierHeadline(NamedTuple):
    subject: str = ""
    check: str = "speed"
    change: float | None = None
    is_host: bool = False


class Onset(NamedTuple):
    """When a hit's first bad run began, if that is known, and when it was noticed."""

    began: float | None
    opened: float


@dataclass(frozen=True)
class Sketch:
    about: Json
    hits: list[Json]
    """All open. There are none where no stored run belongs to it."""
    headline: EarlierHeadline


def headline_in(title: str) -> EarlierHeadline:
    found = _HEADLINE.fullmatch(title)
    if not found:
        return EarlierHeadline(title)
    size = found["size"] or found["host"]
    check = _CHECKS.get(found["words"]) or found["metric"] or "speed"
    return EarlierHeadline(
        found["subject"], check, float(size) / 100 if size else None, "is a slow host" in title
    )


def sketch_of(name: str, store: Earlier, posts: Sequence[PostRow], until: float) -> Sketch:
    """`posts` are its own, and `until` is the time of the newest run that it was judged with."""
    row = store.incidents.get(name)
    marks = [mark for each in store.decisions if each["incident"] == name for mark in each["marks"]]
    marks = [mark for mark in marks if mark["series"] in store.series]
    headline = headline_in(row.title if row else next((post.title for post in posts if post.scope), ""))
    suite, branch = _scope(row, marks, posts, store)
    host = row.host if row else _host(headline, marks, store)
    of_suite = [
        key for key, each in store.series.items() if each.suite == suite or None in (suite, each.suite)
    ]
    titles = f"; {row.cases}; " if row else f"; {headline.subject}; "
    named = [key for key in of_suite if f"; {store.series[key].title}; " in titles]

    checks = dict.fromkeys([headline.check, *(mark["check"] for mark in marks), "speed", *_CHECKS.values()])
    likely = dict.fromkeys([*(mark["series"] for mark in marks), *named, *(() if row or marks else of_suite)])
    raisings = _raisings(name, [*likely], [*checks], host, store)
    kind, check, run = next(
        iter(raisings), (None, headline.check if row or not marks else marks[0]["check"], None)
    )
    kind = row.kind if row else "machine" if host else kind or _KINDS.get(check, "regression")

    starts: dict[tuple[str, str], Onset] = {}
    if start := Onset(row.began, row.opened) if row else run and _start_at(run, kind):
        marked = {store.series[mark["series"]].title for mark in marks}
        for key in (key for key in named if store.series[key].title not in marked):
            starts[key, headline.check if store.series[key].title == headline.subject else check] = start
        if run:
            starts[run.series, check] = start
    for mark in marks:
        starts[mark["series"], "speed" if host else mark["check"]] = Onset(
            mark.get("began") or (row.began if row else None), mark.get("opened") or mark["time"]
        )
    branch = run.branch if run and not row else branch
    about = {"id": name, "suite": suite, "branch": branch, "kind": kind, "host": host}
    hits = (_hit(about, *key, start, headline, store, until, bool(row)) for key, start in starts.items())
    return Sketch(about, [hit for hit in hits if hit], headline)


def bare_hit(case: str, series: str, check: str, time: float) -> Json:
    times = dict.fromkeys(("since", "began", "opened", "sketched"), moment(time).isoformat())
    return {"case": case, "series": series, "finding": {"check": check, "kind": "regressed"}, **times}


def _scope(
    row: Any, marks: Sequence[Json], posts: Sequence[PostRow], store: Earlier
) -> tuple[str | None, str | None]:
    if row:
        return row.suite, row.branch
    for post in (post for post in posts if post.scope in store.scopes):
        return store.scopes[post.scope]
    for mark in marks:
        before = [run for run in store.runs_of(mark["series"]) if run.time <= mark["time"]]
        return store.series[mark["series"]].suite, before[-1].branch if before else None
    return None, None


def _host(headline: EarlierHeadline, marks: Sequence[Json], store: Earlier) -> str | None:
    """A mark of a slow machine has its name in place of a check."""
    if headline.is_host:
        return headline.subject
    for mark in marks[:1]:
        hosts = {host for run in store.runs_of(mark["series"]) for host in (run.hosts or "").split(",")}
        if hosts.issuperset(mark["check"].split(", ")):
            return str(mark["check"])
    return None


def _raisings(
    name: str, series: Sequence[str], checks: Sequence[str], host: str | None, store: Earlier
) -> Iterator[tuple[str, str, Any]]:
    """An id begins a hash of the kind, the check and the run that raised it; for a machine, its name and the time."""
    runs = [run for key in series for run in store.runs_of(key)]
    for check in ("speed",) if host else checks:
        is_own_metric = check not in ("speed", *_CHECKS.values())  # which fails where it is missing
        kinds = ("regression", "failure") if is_own_metric else (_KINDS.get(check, "regression"),)
        for kind, run in product(("machine",) if host else kinds, runs):
            raised_by = f"{host} {run.time}" if host else run.id
            if hashlib.sha256(f"{kind} {check} {raised_by}".encode()).hexdigest().startswith(name):
                yield kind, check, run


def _start_at(run: Any, kind: str) -> Onset:
    """A silence is raised by the last run before it."""
    return Onset(None, run.time + (_LEAST_SILENCE if kind == "silence" else 0))


def _hit(
    about: Json,
    series: str,
    check: str,
    start: Onset,
    headline: EarlierHeadline,
    store: Earlier,
    until: float,
    is_current: bool,
) -> Json | None:
    """None where the series did not run then, as one of the same name with another workload."""
    began, title = start.began or start.opened, store.series[series].title
    runs = [
        run
        for run in store.runs_of(series)
        if not (is_current and run.id in store.set_aside)
        and (run.time < began or None in (run.branch, about["branch"]) or run.branch == about["branch"])
        and (run.outcome == "ok" or check in _KINDS)
    ]
    before = [run for run in runs if run.time < (start.opened if check == "silence" else began - 1e-3)]
    after = [run for run in runs[len(before) :] if check != "outcome" or run.outcome != "ok"]
    hit: Json = bare_hit(title, series, check, until) | {"last_good": before[-1].id if before else None}
    if check == "silence" and before:
        times = before[-1].time, before[-1].time, start.opened
    elif check != "silence" and after:
        is_placed = start.began or about["kind"] != "regression"
        good = before[-1 if is_placed else -_RUNS_TO_NOTICE :]
        times = good[0].time if good else 0, after[0].time, max(start.opened, after[0].time)
        hit |= {"first_bad": after[0].id, "last_bad": after[0].id}
    else:
        return None
    if check == headline.check and (about["host"] or title == headline.subject):
        hit["finding"]["change"] = headline.change
    if check == "outcome":
        newest = [run for run in after if run.time <= until][-1:] or after
        hit["cause"] = newest[0].cause or newest[0].outcome
    return hit | {
        key: moment(time).isoformat() for key, time in zip(("since", "began", "opened"), times, strict=True)
    }
