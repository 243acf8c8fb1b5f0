"""Joins the files of one job: its ranks, and its standard output and error."""

from dataclasses import replace
from itertools import zip_longest

import numpy as np

from stepwatch.readers.dialect import COUNTED, UNCONFIRMED, spread_over
from stepwatch.readers.logs.attempts import Attempt
from stepwatch.readers.logs.ranks import concatenate, times_alone
from stepwatch.readers.logs.recognition import UNKNOWN


class JobFiles:
    """Takes the attempts of one job's files, lowest rank first. What a further rank only repeats is not kept."""

    def __init__(self) -> None:
        self._stepping: list[list[Attempt]] = []
        self._silent: list[Attempt] = []
        self._count = 0

    def add(self, attempts: list[Attempt]) -> None:
        self._count += 1
        leads = self._stepping[0] if self._stepping else self._silent[:1]
        for attempt, lead in zip(attempts, leads, strict=False):
            for kind, values in attempt.found.items():
                if values == lead.found.get(kind):
                    attempt.found[kind] = lead.found[kind]
        if not any(map(len, attempts)):
            self._silent += attempts
            return
        for attempt, lead in zip(attempts, leads, strict=False):
            alike = len(attempt) and attempt.dialect is lead.dialect and not attempt.quotes
            if alike and (times := times_alone(attempt.rows, lead.rows)):
                attempt.rows, attempt.other_ranks = Attempt(UNKNOWN).rows, [times]
        self._stepping.append(attempts)

    def attempts(self) -> list[Attempt]:
        """The job's attempts, each with all its ranks."""
        together = [[each for each in parts if each is not None] for parts in zip_longest(*self._stepping)]
        if not together:
            return self._silent if self._count == 1 else [_merge(self._silent)]
        together[-1] += self._silent
        return [_merge(parts) for parts in together]


def _merge(parts: list[Attempt]) -> Attempt:
    if len(parts) <= 1:
        return parts[0] if parts else Attempt(UNKNOWN)
    lead = min(parts, key=_standing)
    alike = [part for part in parts if part.dialect.name in (lead.dialect.name, "")]
    alike = [_numbered_as(part, lead) for part in alike]
    rows = concatenate([part.rows for part in alike if len(part)] or [lead.rows])
    if any(UNCONFIRMED not in part.rows and (len(part) or "done" in part.found) for part in alike):
        rows.pop(UNCONFIRMED, None)  # the other stream shows what the bar is
    merged = Attempt(lead.dialect, rows, began=lead.began)
    for part in reversed(alike):
        merged.events |= part.events
        merged.quotes |= part.quotes
        for kind, values in part.found.items():
            merged.found[kind].update(values)
    merged.other_ranks = [times for part in alike for times in part.other_ranks]
    merged.symptoms = [symptom for part in parts for symptom in part.symptoms]
    return merged


def _standing(part: Attempt) -> tuple[bool, ...]:
    """Of the files of one job, the one that sorts first says which trainer it is."""
    dialect = part.dialect
    return not len(part), dialect.fallback, COUNTED in part.rows, not dialect.name


def _numbered_as(part: Attempt, lead: Attempt) -> Attempt:
    """Lines that were only counted, at the steps of the bar in the job's other stream."""
    if COUNTED not in part.rows or COUNTED in lead.rows:
        return part
    steps = spread_over(np.unique(lead.rows["step"]), len(part))
    rows = {name: values for name, values in part.rows.items() if name not in (COUNTED, "total")}
    quotes = {int(steps[min(number, len(steps)) - 1]): quote for number, quote in part.quotes.items()}
    return replace(part, rows=rows | {"step": steps}, quotes=quotes, events={})
