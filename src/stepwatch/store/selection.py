"""The one syntax for choosing stored runs, as in `llama*,jax=0.8.2,branch=main,since=7d,latest=3`."""

import glob
import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from fnmatch import fnmatchcase
from typing import Any, get_args

from stepwatch import rundir
from stepwatch.errors import UserError, did_you_mean
from stepwatch.model.durations import seconds_in
from stepwatch.model.run import Outcome, RunInfo
from stepwatch.model.series import Identity, identity, series_key, title
from stepwatch.readers.documents.spelling import parse_time
from stepwatch.text import printable

SIGNS = "=,[\\"
"""Those that have a meaning in a selection, and the one that begins a printed control character."""
_SERIES_KEY = re.compile("[0-9a-f]{20}")
_ID_PREFIX = re.compile("[0-9a-f]{4,64}")
_TITLE = re.compile(r"([^,=\[\]]*)\[([^\[\]]*=[^\[\]]*)\](?=,|$)")
_TERM = re.compile("[^,]*")
_AFTER_A_NAME = re.compile(r",| \(|\s+$")
_DISTINCTIONS = re.compile(r" \((\w+=.*?)\)\s*(?=,|$)")
_BETWEEN_TERMS = re.compile(r", (?=\w+=)")
_AGE = re.compile(r"[0-9.]{1,6} ?[a-z]+(?:[0-9]{1,2}[a-z]+)*")


@dataclass(frozen=True)
class Selection:
    """A run must meet every part. Where a part has several values, any one of them will do."""

    text: str = ""
    words: tuple[str, ...] = ()
    """Names, with `*` and `?`, or the beginnings of ids."""
    wanted: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    unwanted: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    since: datetime | None = None
    until: datetime | None = None
    latest: int | None = None
    """Keep only so many of each case: of each suite, name and set of labels."""

    @property
    def id_prefixes(self) -> tuple[str, ...]:
        """The words that could begin an id."""
        return tuple(word for word in self.words if _ID_PREFIX.fullmatch(word))

    @property
    def series_keys(self) -> tuple[str, ...]:
        """The series that are asked for, where each is named by its whole key."""
        keys = self.wanted.get("series", ())
        return keys if all(map(_SERIES_KEY.fullmatch, keys)) else ()

    def names(self, series: Identity) -> bool:
        """Whether a word is the name of a series."""
        spellings = (series["name"], title(series["name"], series["labels"]))
        return any(_fits(spelling, self.words) for spelling in spellings)

    def may_hold(self, key: str, series: Identity) -> bool:
        """False where a series' identity alone rules all of its runs out. The words are not looked at."""
        known = {"series": key, **_identity_values(series)}
        return self._accepts(known, known.keys() & {*self.wanted, *self.unwanted})

    def holds(self, run: RunInfo) -> bool:
        """Whether a run meets the KEY=VALUE terms."""
        keys = {*self.wanted, *self.unwanted}
        return not keys or self._accepts(values_of(run), keys)

    def _accepts(self, values: Mapping[str, Any], keys: set[str]) -> bool:
        return all(
            (key not in self.wanted or _fits(values.get(key), self.wanted[key]))
            and not _fits(values.get(key), self.unwanted.get(key, ()))
            for key in keys
        )


def parse(*texts: str, cases: Collection[str] = ()) -> Selection:
    """The selection that some words make. Commas and separate words mean the same.

    One of the `cases`, as it is printed, is a name even if it holds one of the `SIGNS`.
    """
    words: list[str] = []
    spellings = {each: case for case in cases for each in (printable(case), case)}
    rests = [_without_cases(text, spellings, words) for text in texts]
    wanted: dict[str, tuple[str, ...]] = {}
    unwanted: dict[str, tuple[str, ...]] = {}
    terms = [term.strip() for text in rests for term in _TITLE.sub(r"\1,\2", text).split(",")]
    for term in filter(None, terms):
        key, equals, value = (
            part.strip() for part in ("latest=1" if term == "latest" else term).partition("=")
        )
        if not equals:
            words.append(term)
            continue
        group, key = (unwanted, key[:-1].strip()) if key.endswith("!") else (wanted, key)
        _check(term, key, value, negated=group is unwanted)
        if (key == "commit" or key.startswith("source.")) and _ID_PREFIX.fullmatch(value):
            value += "*"  # as git abbreviates it
        group[key] = (*group.get(key, ()), value)
    since, until, latest = (wanted.pop(key, (None,))[-1] for key in ("since", "until", "latest"))
    return Selection(
        ",".join(texts),
        tuple(words),
        wanted,
        unwanted,
        None if since is None else _moment("since", since),
        None if until is None else _moment("until", until),
        None if latest is None else int(latest),
    )


def _without_cases(text: str, spellings: Mapping[str, str], found: list[str]) -> str:
    """Move the names of cases out of a text, as patterns that fit only themselves. The longest name wins.

    `check` adds to a name what tells it from its namesakes, as in `llama (devices=8)`. That stays, as terms.
    """
    longest = max(map(len, spellings), default=0)
    terms, rest = [], text.lstrip()
    while rest:
        ends = [sign.start() for sign in _AFTER_A_NAME.finditer(f"{rest[: longest + 2]},")]
        end = next((end for end in reversed(ends) if end <= longest and rest[:end] in spellings), None)
        if end is None:
            term = _TITLE.match(rest) or _TERM.match(rest)
            end = term.end() if term else len(rest)
            terms.append(rest[:end])
        else:
            case = spellings[rest[:end]]
            found.append(glob.escape(case))
            if distinctions := _DISTINCTIONS.match(rest, end):
                terms += [each.replace(",", "?") for each in _BETWEEN_TERMS.split(distinctions[1])]
                end = distinctions.end()
        rest = rest[end:].lstrip(", ")
    return ",".join(terms)


def values_of(run: RunInfo) -> dict[str, Any]:
    """Everything that KEY=VALUE can ask of a run. Where keys collide, the later one here has the name."""
    return {
        **run.suspects,
        **run.facts,
        **_identity_values(identity(run)),
        "series": series_key(run),
        "id": run.id,
        "outcome": run.outcome,
        "rule": run.summary.rule,
        "trial": run.trial,
        "branch": run.context.branch,
        "base_branch": run.context.base_branch,
        "ci_run": run.context.run_id,
        "commit": run.context.commit or run.suspects.get("commit"),
    }


_OF_THE_RUN = ("series", "id", "outcome", "rule", "trial", "branch", "base_branch", "ci_run", "commit")


def _identity_values(series: Identity) -> dict[str, Any]:
    labels = series["labels"]
    return {
        **{key: value for key, value in series.items() if key != "labels"},
        **{key: value for key, value in labels.items() if key not in _OF_THE_RUN},
        **{f"label.{key}": value for key, value in labels.items()},
        "suite": series["suite"],
        "name": series["name"],
    }


def _fits(value: object, patterns: tuple[str, ...]) -> bool:
    """What is unknown fits only the empty pattern."""
    if value is None:
        return "" in patterns
    if isinstance(value, float) and value.is_integer() and str(int(value)) in patterns:
        return True
    text = value if isinstance(value, str) else json.dumps(value)
    return any(text == pattern or fnmatchcase(text, pattern) for pattern in patterns)


def _check(term: str, key: str, value: str, *, negated: bool) -> None:
    outcomes = get_args(Outcome)
    if not key or key[-1] in "<>" or (negated and key in ("since", "until", "latest")):
        raise UserError(f"The selection {term!r} is not NAME, ID, KEY=VALUE or KEY!=VALUE.")
    if key == "latest" and not re.fullmatch("[1-9][0-9]{0,8}", value):
        raise UserError(f"The selection {term!r} needs a count of runs, as in latest=3.")
    if key == "outcome" and not any(fnmatchcase(outcome, value) for outcome in outcomes):
        raise UserError(
            f"No outcome is {value!r}.{did_you_mean(value, outcomes)} There are: {', '.join(outcomes)}."
        )


def _moment(key: str, text: str) -> datetime:
    """An age or a time, in UTC unless it says otherwise. `until` takes in the whole of a day."""
    try:
        if _AGE.fullmatch(text):
            return rundir.now() - timedelta(seconds=seconds_in(text))
        moment = parse_time(text, any_year=True)
    except (ValueError, OverflowError):
        raise UserError(
            f"The selection {key}={text} needs a date such as 2026-03-31 or 2026-03-31T22:00, "
            "or an age such as 90m, 12h, 7d or 4w."
        ) from None
    names_a_day = moment.time() == datetime.min.time() and not re.search("[:T]| 00$", text)
    if key == "until" and names_a_day:
        return datetime.combine(moment, datetime.max.time(), timezone.utc)
    return moment
