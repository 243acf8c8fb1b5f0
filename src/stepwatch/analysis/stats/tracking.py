"""The detector's nightly half: follow series row by row, weighing rival accounts of their changes.

An account says "the present level began at row r" and learns, from the rows that it has seen, that level and
the noise around it: its size, its correlation from night to night, and how often a single night strays. Every
row reweighs the accounts by how well they predicted it, and the weakest gives way to "the level changed just
now". This is Bayesian online change-point detection with a bounded number of run lengths.

Nothing here looks ahead. Values are logarithms, and many series advance together as the rows of arrays.
`docs/statistics.md` explains the model and says how the constants were chosen.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from stepwatch.model.steps import Floats, Ints, Mask

LEARNING = 6
"""Rows that give the first idea of the noise. Until then only a row that is far out raises an alarm."""
HOLD = 7
"""Rows for which a better level must hold before a return from it counts as a regression."""
LEAST_DEVIATIONS = 1.35
"""Real levels wander a little. Moves of fewer standard deviations than this count only once they add up."""

_ACCOUNTS = 10
_HAZARD = 0.003
"""The chance of a change on any one night."""
_CAUTION = 30
"""The hazard is halved at this row and less before it, while the noise is poorly known."""
_SHIFT_SCALE = 2.8
"""Changes are Cauchy-distributed with this scale, in standard deviations."""
_REVERT_SHARE, _REVERT_ROWS = 0.12, 15
"""A young level is often reverted to exactly the one before it. That expectation fades over so many rows."""
_STRAY_SCALE, _STRAY_SLOW = 8.0, 0.72
"""Single nights stray by a Cauchy-distributed amount, and this share of them is slow and not fast."""
_STRAY_PRIOR = 0.12, 5.5
"""As if so many of so many nights had strayed before the first."""
_STRAY_WEIGHT = 2.3
"""What a stray night adds to the variance, so that frequent ones (a second host) become ordinary noise."""
_CORRELATION_PRIOR = 0.15, 10.0
"""The correlation expected, and how many rows that is worth."""
_CORRELATION_DOUBT = 0.15
"""Correlations about this small are mostly chance, and are shrunk away."""
_FIRST_NOISE = 1.5, 0.55
"""The first noise is this multiple of the median move between rows, and is worth so many rows."""
_MEMORY = 0.993
"""What is learned of the noise fades by this factor a row."""
_FLOOR_OF_CHANGE, _FLOOR_OF_DIGIT = 0.28, 0.35
"""The noise is never taken below these shares of the smallest change of interest and of the last digit."""
_BELIEF = 0.48, 0.28, 0.87
"""The belief that raises an alarm for a level of two, of three, and of more rows. Two may be strays; a change
that shows in three is large, and urgent; a smaller one can wait for more evidence."""
_STILL_BELIEVED = 0.25
_FAR = ((13.0, 0.15), (40.0, 0.05))
"""One row alone raises an alarm when it is so many standard deviations and so much above the level…"""
_BEYOND_USUAL, _BEYOND_SLOW = 4.0, 10.0
"""…and this many times further out than any row before; further still where slow nights are known."""
_FAR_EARLY = 0.14, 3.0
"""Before the noise is known: so much, and so many times their range, above all earlier rows."""
_SLOW_NIGHT = 6.0
"""Standard deviations that make a row a slow night."""
_LEVEL_ROWS = 3
"""So many slow nights in a row are a level."""
_ODD_NIGHT, _ODD_BELIEF = 3.0, 0.15
"""Standard deviations, or belief in a change, that make the last row a first sign."""


@dataclass(frozen=True)
class Track:
    """What following one series came to."""

    rises: Ints
    """The rows at which a new rise was noticed: the alarms."""
    falls: Ints
    starts: list[int]
    """Where new levels began, by the best account."""
    fresh: bool
    """Whether the last of these is a change that was noticed and is still believed."""
    first_sign: bool
    """Whether the last rows hint at a change that has not been noticed yet."""
    sd: float
    """Of one row, given the row before it."""
    correlation: float
    stray_rate: float


def track(series: Sequence[Floats], least: ArrayLike) -> list[Track]:
    """Follow series of logarithms, none empty, given longest first, each with its least change of interest."""
    lengths = np.array([len(values) for values in series])
    padded = np.full((len(series), max(lengths[0], LEARNING)), np.nan)
    for row, values in zip(padded, series, strict=True):
        row[: len(values)] = values
    tracker = _Tracker(padded, lengths, np.asarray(least, np.float64))
    for t in range(lengths[0]):
        tracker.advance(t, int(np.count_nonzero(lengths > t)))
    return [tracker.result(i, int(length)) for i, length in enumerate(lengths)]


def stray_density(z: Floats) -> Floats:
    """How single nights are spread when they stray, in standard deviations."""
    return _cauchy(z, _STRAY_SCALE) * np.where(z > 0, 2 * _STRAY_SLOW, 2 - 2 * _STRAY_SLOW)


def _cauchy(z: Floats, scale: float) -> Floats:
    return scale / math.pi / (scale**2 + z * z)


class _Accounts:
    """Named views of one array, whose axes are the field, the account (unless there is one) and the series."""

    FIELDS = 13

    def __init__(self, data: Floats) -> None:
        self.data = data
        self.weight, self.start, self.level = data[0:3]
        self.doubt = data[3]
        """The variance of the level, in units of the noise's."""
        self.base, self.former = data[4:6]
        """The level that a rise is measured from, and the one just before the present."""
        self.squares, self.rows, self.lagged, self.lagged_squares, self.strays, self.nights = data[6:12]
        self.usual = data[12]
        """The belief that the last row did not stray."""

    def correlation(self) -> Floats:
        expected, worth = _CORRELATION_PRIOR
        found = np.clip((self.lagged + expected * worth) / (self.lagged_squares + worth), 0, 0.9)
        return np.asarray(found * found / (found + _CORRELATION_DOUBT))

    def stray_rate(self) -> Floats:
        return np.asarray((self.strays + _STRAY_PRIOR[0]) / (self.nights + _STRAY_PRIOR[1]))

    def sd(self, floor: ArrayLike) -> Floats:
        return np.asarray(np.maximum(np.sqrt(self.squares / self.rows), floor))


class _Tracker:
    """The state of many series. Those that have ended are the last ones, and are left as they are."""

    def __init__(self, values: Floats, lengths: Ints, least: Floats) -> None:
        count = len(values)
        self.values, self.least = values, least
        moves = np.abs(np.diff(values, prepend=values[:, :1]))
        # The smallest move so far is the last digit, of which there are taken to be at least three.
        digit = np.minimum.accumulate(np.where(moves > 1e-9, moves, np.inf), axis=1)
        digit[digit > 0.0101] = 0
        of_interest = np.clip(least, 1e-5, 0.005)[:, None]
        self.floor = np.maximum(digit * _FLOOR_OF_DIGIT, of_interest * _FLOOR_OF_CHANGE)
        self.floor[:, :LEARNING] = self.floor[:, LEARNING - 1, None]
        moves[lengths == 1, 1] = 0
        first_sd = np.maximum(np.nanmedian(moves[:, 1:LEARNING], axis=1) * _FIRST_NOISE[0], self.floor[:, 0])
        self.accounts = accounts = _Accounts(np.zeros((_Accounts.FIELDS, _ACCOUNTS, count)))
        accounts.weight[0], accounts.doubt[:], accounts.rows[:] = 1, 2, _FIRST_NOISE[1]
        accounts.level[:] = accounts.base[:] = np.nanmedian(values[:, :3], axis=1)
        accounts.squares[:] = first_sd**2 * _FIRST_NOISE[1]
        self.parent = np.zeros(values.shape, np.int64)
        """By row: where the level before began, if a new one began here."""
        self.noticed = np.zeros((2, *values.shape), np.bool_)
        """Rises, then falls."""
        self.last_noticed = np.zeros((2, count))
        self.far_since, self.odd = np.zeros((2, count))
        self.furthest = np.zeros((_LEVEL_ROWS + 1, 2, count))
        """How far a row has strayed, in size and in standard deviations: now, and before each of the last rows."""
        self.halfway = np.full((_LEVEL_ROWS, count), np.inf)
        """For each of the last rows that was slow: the value between it and its level."""

    def advance(self, t: int, count: int) -> None:
        """Take in row `t` of the first `count` series."""
        now, each = _Accounts(self.accounts.data[..., :count]), np.arange(count)
        value, previous = self.values[:count, t].copy(), self.values[:count, max(t - 1, 0)].copy()
        best, weakest = now.weight.argmax(axis=0), now.weight.argmin(axis=0)
        new = _Accounts(now.data[:, best, each])
        sd, correlation = now.sd(self.floor[:count, t].copy()), now.correlation()
        z = _learn(now, value, previous, sd, correlation)
        excess = value - new.level
        whole_sd = sd[best, each] / np.sqrt(1 - correlation[best, each] ** 2)
        least = np.maximum(self.least[:count], LEAST_DEVIATIONS * whole_sd)
        self.parent[:count, t] = new.start
        _begin_level(new, t, value, z[best, each], sd[best, each], least)
        now.data[:, weakest, each] = new.data
        now.weight /= now.weight.sum(axis=0)
        self._notice(t, now, excess, excess / whole_sd, least)

    def _notice(self, t: int, now: _Accounts, excess: Floats, z: Floats, least: Floats) -> None:
        count = len(z)
        last, far = self.last_noticed[:, :count], self._far(t, excess, z)
        moved = np.stack([now.level - now.base, now.former - now.level]) > least
        weight = now.weight * (moved & (now.start > last[:, None]))
        needed = np.array([np.inf, *_BELIEF])[np.minimum(t - now.start, len(_BELIEF)).astype(np.intp)]
        noticed = ((weight / needed).sum(axis=1) > 1) & (t >= LEARNING)
        still_far = np.where(z > _ODD_NIGHT, self.far_since[:count], 0)
        noticed[0] |= far & (still_far == 0)
        self.far_since[:count] = np.where(far & (still_far == 0), t, still_far)
        self.noticed[:, :count, t] = noticed
        last[noticed] = t
        unsure = 1 + 3 / max(t, 1)  # much as Student's t is wider than the normal
        odd = (np.abs(z) > _ODD_NIGHT * unsure) & (np.abs(excess) > self.least[:count])
        self.odd[:count] = odd | (weight[0].sum(axis=0) > _ODD_BELIEF)

    def _far(self, t: int, excess: Floats, z: Floats) -> Mask:
        """Whether a row is far outside anything that its series has shown."""
        count = len(z)
        furthest, furthest_z = self.furthest[0, :, :count]
        if t < LEARNING:  # the first level and noise rest on all of these rows, so they are not used here
            seen = self.values[:count, : max(t, 1)]
            gap = self.values[:count, t] - seen.max(axis=1)
            far = (gap > np.maximum(_FAR_EARLY[0], _FAR_EARLY[1] * np.ptp(seen, axis=1))) & (
                t >= LEARNING // 2
            )
        else:
            far = np.any([(z > deviations) & (excess > size) for deviations, size in _FAR], axis=0)
            far &= excess > np.where(furthest_z > _SLOW_NIGHT, _BEYOND_SLOW, _BEYOND_USUAL) * furthest
        self._remember(t, excess, z)
        return np.asarray(far & (excess > self.least[:count]))

    def _remember(self, t: int, excess: Floats, z: Floats) -> None:
        """A slow row that turns out to begin a level was no slow night, and must not dull the next alarm."""
        furthest, halfway = self.furthest[..., : len(z)], self.halfway[:, : len(z)]
        rows = self.values[: len(z), max(t + 1 - _LEVEL_ROWS, 0) : t + 1]
        furthest[1:], halfway[1:] = furthest[:-1], halfway[:-1]
        furthest[0] = np.maximum(furthest[0] * _MEMORY, [excess, z])
        halfway[0] = np.where(z > _SLOW_NIGHT, rows[:, -1] - excess / 2, np.inf)
        if (held := rows.min(axis=1) > halfway[-1]).any():
            furthest[:, :, held] = furthest[-1][:, held]

    def result(self, i: int, length: int) -> Track:
        now = _Accounts(self.accounts.data[..., i])
        best, last = int(now.weight.argmax()), self.last_noticed[:, i].max()
        moved = now.level - now.base if last == self.last_noticed[0, i] else now.former - now.level
        standing = now.weight * ((moved > self.least[i]) & (now.start > 0) & (now.start <= last))
        fresh = bool(last == length - 1 or standing.sum() > _STILL_BELIEVED) and bool(standing.any())
        start = int(now.start[standing.argmax() if fresh else best])
        if self.far_since[i] and not (fresh and start >= self.far_since[i] - 1):
            start, fresh = int(self.far_since[i]), True
        starts = []
        while start:
            starts.append(start)
            start = int(self.parent[i, start])
        rises, falls = (np.flatnonzero(rows) for rows in self.noticed[:, i])
        noise = now.sd(self.floor[i, length - 1]), now.correlation(), now.stray_rate()
        return Track(rises, falls, starts[::-1], fresh, bool(self.odd[i]), *(float(x[best]) for x in noise))


def _learn(now: _Accounts, value: Floats, previous: Floats, sd: Floats, correlation: Floats) -> Floats:
    """Reweigh every account by a row and let it learn from it. Returns the errors of prediction over `sd`."""
    before, after = now.usual * (previous - now.level) / sd, (value - now.level) / sd
    z, share = after - correlation * before, 1 - correlation * now.usual
    unsure_correlation = np.minimum(before * before, 9) / (now.lagged_squares + _CORRELATION_PRIOR[1])
    variance = 1 + share * share * now.doubt + unsure_correlation
    square, rate = z * z / variance, now.stray_rate()
    student = np.exp(-0.25 / now.rows - (now.rows + 1) / 2 * np.log1p(square / now.rows))
    ordinary = (1 - rate) * student / np.sqrt(2 * math.pi * variance)
    density = ordinary + rate * stray_density(z)
    usual = ordinary / density
    now.weight *= density / sd
    gain = usual * now.doubt * share / variance
    now.level += gain * z * sd
    now.doubt *= 1 - gain * share
    lag = np.clip(before, -3, 3) * usual / (1 + now.doubt)
    now.data[6:12] *= _MEMORY
    now.squares += sd * sd * (usual * square + (1 - usual) * np.minimum(square, _STRAY_WEIGHT))
    now.rows += 1
    now.lagged += lag * np.clip(after, -4, 4)
    now.lagged_squares += lag * np.clip(before, -4, 4)
    now.strays += 1 - usual
    now.nights += 1
    now.usual[:] = usual
    return np.asarray(z)


def _begin_level(new: _Accounts, t: int, value: Floats, z: Floats, sd: Floats, least: Floats) -> None:
    """Turn a copy of the best account into one whose level began at row `t`."""
    age = t - new.start
    revert = _REVERT_SHARE * (new.start > 0) * np.exp(-age / _REVERT_ROWS)
    reverted = 3.3 * revert * np.exp(-(((value - new.base) / sd) ** 2) / 3)
    new.weight[:] = _HAZARD * t / (t + _CAUTION) * ((1 - revert) * _cauchy(z, _SHIFT_SCALE) + reverted) / sd
    rise = new.level - new.base
    # Neither a short dip nor a rise too small for an alarm moves the base: small rises add up.
    new.base[:] = np.where(((rise < 0) & (age >= HOLD)) | (rise > least), new.level, new.base)
    new.former[:] = new.level
    spread = np.maximum(_SHIFT_SCALE**2, z * z)
    new.doubt[:] = spread / (spread + 1)
    new.level += new.doubt * z * sd
    new.start[:], new.usual[:] = t, 1
