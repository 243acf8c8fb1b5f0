"""From the shifts of one series to its regressions: what each is measured against, and what ends it."""

import math

from stepwatch.analysis.changes.shifts import Episode, Shift

HOLD = 7
"""Nights for which a better level must hold before a return from it counts as a regression."""
_SAME_LEVEL = 2.0
"""Standard errors within which two levels cannot be told apart."""
_DRIFT = 4.0
"""A rise of fewer standard errors than this, soon after another, is taken to be more of the same."""
LEAST_SD = 1.55
"""Standard deviations between nights that a regression must have. Noise that lingers can hold a smaller rise."""
_DIP_SD = 2.0
"""A fall of fewer is no level to be defended, however long it holds."""
_NEVER = 10**6


class Ledger:
    def __init__(self, least: float) -> None:
        self.least = least
        """The smallest change of interest, as a cost."""
        self.shifts: list[Shift] = []
        self.episodes: list[Episode] = []
        self.open: list[Episode] = []
        self._base: float | None = None
        """What the next rise is measured from, where that is not the present level."""
        self._base_weight, self._base_until, self._last_noticed = 0.0, math.inf, 0

    def expected(self) -> tuple[float, float, float]:
        """The level that the series may well go back to, its weight, and until which night. NaN if there is none."""
        if self.open:
            return self.open[-1].reference, self.open[-1].rise.before_weight, math.inf
        if self._base is not None and self._base_until < math.inf:
            return self._base, self._base_weight, self._base_until
        return math.nan, 0.0, math.inf

    def add(self, shift: Shift, began: int, tonight: int, sd: float) -> None:
        """`began` and `tonight` are nights."""
        if began >= self._base_until:
            self._base = None
        self.shifts.append(shift)
        if shift.is_return and not self.open:
            self._base = None
        elif shift.after > shift.before and not shift.is_return:
            self._rise(shift, began, sd)
        else:
            self._fall(shift, tonight if shift.is_return else began, sd)
        self._last_noticed = tonight

    def _rise(self, shift: Shift, began: int, sd: float) -> None:
        """Rises that are too small to matter add up, and the end of a short dip is none."""
        reference = shift.before if self._base is None else self._base
        after_dip = reference > shift.before
        size = shift.after - reference
        if shift.begin < 2:  # one run is no level to keep to
            self._base = None
        elif size > max(self.least, LEAST_SD * sd, after_dip * _SAME_LEVEL * shift.error):
            self._base = None
            self._regress(shift, reference, began, sd)
        elif not after_dip or size > 0:
            self._base, self._base_until = reference, math.inf

    def _regress(self, shift: Shift, reference: float, began: int, sd: float) -> None:
        small = shift.after - shift.before < _DRIFT * sd
        if self.open and small and not shift.upgraded and began <= self._last_noticed + HOLD:
            self.open[-1].further.append(shift)
            self.open[-1].level = shift.after
            return
        if self.open:
            self.open[-1].level = reference
        self.open.append(Episode(shift, reference, shift.after))
        self.episodes.append(self.open[-1])

    def _fall(self, shift: Shift, night: int, sd: float) -> None:
        tolerance = max(self.least, _SAME_LEVEL * shift.error)
        if self.open:
            self.open[-1].level = shift.before
        ended = self._ended(shift, tolerance)
        for episode in ended:
            episode.fall = shift
            self.open.remove(episode)
        if self.open:
            self.open[-1].level = shift.after
        base = shift.before if self._base is None else self._base
        base = min([base, *(episode.reference for episode in ended)])
        if shift.is_return:
            self._base = None
        elif base > shift.after:
            self._base, self._base_weight = base, shift.before_weight
            self._base_until = night + HOLD if base - shift.after > _DIP_SD * sd else _NEVER
        else:
            self._base, self._base_until = base, math.inf

    def _ended(self, shift: Shift, tolerance: float) -> list[Episode]:
        """Those whose reference the series is back at. Of several, an older one may have been undone alone."""
        if shift.is_return:
            return self.open[-1:]
        drop = shift.before - shift.after
        ended = [episode for episode in self.open if shift.after - episode.reference < tolerance]
        if len(ended) < len(self.open) and abs(sum(map(_size, ended)) - drop) > tolerance:
            for i, episode in enumerate(self.open[:-1]):
                if abs(_size(episode) - drop) < tolerance:
                    for later in self.open[i + 1 :]:
                        later.reference, later.level = later.reference - drop, later.level - drop
                    return [episode]
        return ended


def _size(episode: Episode) -> float:
    return episode.level - episode.reference
