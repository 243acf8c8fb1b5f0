"""What the detector finds. Levels are costs, and runs are counted within their series, from 0."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Shift:
    """The level of one series changed."""

    begin: int
    """The first run of the new level."""
    earliest: int
    latest: int
    """Between these lie the runs that may have been the first."""
    noticed: int
    """The run at which it was noticed."""
    before: float
    before_weight: float
    """How many nights that level is worth."""
    after: float
    """As it was known then."""
    error: float
    """The standard error of the difference."""
    event: int
    """Shared by the series of a suite that were noticed to move together."""
    upgraded: bool = False
    """Whether the software or the settings changed at its beginning."""
    is_return: bool = False
    """Whether it went back to the level before an earlier shift."""


@dataclass
class Episode:
    """One regression of one series."""

    rise: Shift
    reference: float
    """The level that it must come back to."""
    level: float
    """The newest level that is owed to it and to none after it."""
    further: list[Shift] = field(default_factory=list)
    """Later rises of the same drift."""
    fall: Shift | None = None
    """What ended it."""


@dataclass(frozen=True)
class HostShift:
    """The offset of a host changed."""

    host: str
    began: float
    noticed: float
    """Unix times."""
    size: float
    series: tuple[int, ...]
    """Those that showed it, by their place in the suite."""


@dataclass(frozen=True, kw_only=True)
class Standing:
    """One series at its newest run."""

    level: float
    """Before its newest night, unless a shift was noticed in that night. NaN on its first night."""
    weight: float
    """How many nights that level is worth."""
    newest: float
    """Its newest night, without its hosts' offsets."""
    newest_runs: int
    """How many runs that value is of."""
    sd: float
    """Of a night around the level."""
    dof: float
    correlation: float
    """Between one night and the next."""
    stray_rate: float
    extra_sd: float
    """What the newest night adds to that, such as the doubt about its host."""
    nights: int
    """That it has run in."""
    earlier_tonight: float
    """The mean of the runs before the newest in its night; NaN where there are none."""
    run_sd: float
    """Of a run around its night."""
    run_dof: float
    first_sign: bool
    """Whether its newest values hint at a rise that has not been noticed yet."""
    suspect_host: str | None
    """A host that may explain that hint."""


@dataclass(frozen=True)
class Followed:
    """All that the detector says of one series."""

    shifts: list[Shift]
    episodes: list[Episode]
    standing: Standing


@dataclass(frozen=True)
class FollowedSuite:
    series: list[Followed]
    host_shifts: list[HostShift]
    offsets: dict[str, float]
    """Of each host, now."""
