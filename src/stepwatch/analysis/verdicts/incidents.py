"""Regressions that began together are one incident."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from stepwatch.model.verdict import Suspect, Verdict


@dataclass
class _Incident:
    number: int
    first_bad: float
    suspects: frozenset[Suspect]

    def takes(self, last_good: float, suspects: frozenset[Suspect]) -> bool:
        return last_good < self.first_bad and bool(
            suspects & self.suspects or not (suspects and self.suspects)
        )


def number_incidents(verdicts: Sequence[Verdict], onsets: Mapping[int, tuple[float, float]]) -> list[Verdict]:
    """Give each regression its incident.

    `onsets` holds, by position, the times of the last good and the first bad run. Regressions share an
    incident where some moment lies between the two for all of them, unless they name different suspects.
    """
    incidents: list[_Incident] = []
    numbered = list(verdicts)
    for position in sorted(onsets, key=lambda i: onsets[i][::-1]):
        (begin, end), suspects = onsets[position], frozenset(verdicts[position].suspects)
        found = next((incident for incident in reversed(incidents) if incident.takes(begin, suspects)), None)
        if found is None:
            incidents.append(found := _Incident(len(incidents) + 1, end, suspects))
        found.suspects = suspects & found.suspects or suspects | found.suspects
        numbered[position] = replace(verdicts[position], incident=found.number)
    return numbered
