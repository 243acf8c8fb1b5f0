"""What the detector is given, and what it finds. Runs are counted within their series, from 0."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from stepwatch.model.steps import Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class Trace:
    """One figure of one series, oldest first."""

    times: Floats
    costs: Floats
    least: float
    """The smallest change of interest, as a cost."""
    noise: float
    """The standard deviation between nights that is assumed until the series shows its own."""
    least_noise: float = 0.0
    """What the figure's digits, or its being a count, put under its noise."""
    hosts: Sequence[str] = ()
    """For each run, the names of its hosts with commas between them."""
    confirmed: Mask | None = None
    """The runs whose value reruns have borne out."""
    fails_at_once: bool = True
    """Whether one run that is far out may raise an alarm."""
    first_runs: int = 0
    """So many only teach the noise. No change is noticed at them."""


@dataclass(frozen=True, kw_only=True)
class Shift:
    """A series went from one level to another. The figures are as they were known when that was noticed."""

    begin: int
    """The first run of the new level."""
    earliest: int
    latest: int
    """Between these lie the runs that may have been the first."""
    noticed: int
    before: float
    after: float
    sd: float
    """Of a run around its level."""

    @classmethod
    def at(cls, begin: int, noticed: int, before: float, after: float, sd: float) -> "Shift":
        """One whose first run is not in doubt."""
        return cls(
            begin=begin, earliest=begin, latest=begin, noticed=noticed, before=before, after=after, sd=sd
        )

    @property
    def size(self) -> float:
        return self.after - self.before


@dataclass(frozen=True)
class Spike:
    """A rise that was noticed at once, and that the next run did not bear out."""

    rise: Shift
    back: int
    """That next run."""


@dataclass(frozen=True, eq=False)
class Levels:
    """All that the detector says of one series."""

    shifts: Sequence[Shift]
    spikes: Sequence[Spike]
    costs: Floats
    """Of each run, without what its host adds."""
    nights: Ints
    """Of each run."""
    sd: float
    """Of a night around its level."""
    dof: float
    correlation: float
    """Between one night and the next."""


@dataclass(frozen=True, kw_only=True)
class Spell:
    """A time in which some hosts were far slower, or faster, than the others. Times are Unix seconds."""

    hosts: tuple[str, ...]
    """Several where they always ran together."""
    size: float
    began: float
    noticed: float
    ended: float | None = None
    series: tuple[int, ...]
    """Those that showed it, by their place in the suite."""


@dataclass(frozen=True)
class Found:
    """All that the detector says of one suite."""

    series: Sequence[Levels]
    spells: Sequence[Spell]
    offsets: Mapping[str, float]
    """By list of hosts: what it adds to a cost now."""
