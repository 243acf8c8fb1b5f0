"""What an experiment was asked, as plain data, so that `--resume` needs none of it again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar

from stepwatch.errors import UserError
from stepwatch.flows.plan.selecting import suite_at
from stepwatch.suite import catalogue
from stepwatch.suite.cases import Case, CaseFilter
from stepwatch.suite.schema import Suite


@dataclass(frozen=True, kw_only=True)
class SuiteChoice:
    """A suite, and what a command line chooses from it and changes in it."""

    suite: str | None = None
    """An absolute path or `catalogue`. None is whichever suite is here."""
    tags: tuple[str, ...] = ()
    target: str | None = None
    accelerator: str | None = None
    overrides: Mapping[str, str] = field(default_factory=dict)
    timeout: float | None = None
    hang_timeout: float | None = None

    @classmethod
    def of(cls, suite: Suite | None, selection: CaseFilter) -> "SuiteChoice":
        place = None
        if suite:
            place = catalogue.NAME if catalogue.is_catalogue(suite) else str(suite.document.path.absolute())
        chosen: dict[str, Any] = {name: getattr(selection, name) for name in _OF_THE_SELECTION}
        return replace(cls(suite=place, **chosen), tags=tuple(selection.tags))

    @property
    def selection(self) -> CaseFilter:
        return CaseFilter(**{name: getattr(self, name) for name in _OF_THE_SELECTION})

    def load(self) -> Suite:
        return suite_at(self.suite, or_catalogue=False)

    def covers(self, other: "SuiteChoice") -> bool:
        """Whether another agrees with all that this one says."""
        return all(getattr(other, name) == value for name, value in vars(self).items() if value)


_OF_THE_SELECTION = tuple(each.name for each in fields(SuiteChoice) if each.name != "suite")


@dataclass(frozen=True, kw_only=True)
class Question:
    """Each kind of experiment adds what it needs. The budget is no part of it, so that can be raised later."""

    trial: ClassVar[str]
    """What its runs are marked with, which keeps them out of every history."""
    command: ClassVar[str]
    """What carries it on."""
    carries_on: ClassVar[bool] = False
    """Whether asking it again carries an unfinished one on, even without `--resume`."""

    subject: SuiteChoice


@dataclass(frozen=True, kw_only=True)
class Budget:
    """None is the default, or on `--resume` what was given before."""

    pairs: int | None = None
    runs: int | None = None
    seconds: float | None = None

    def over(self, earlier: "Budget") -> "Budget":
        seconds = earlier.seconds if self.seconds is None else self.seconds
        return Budget(pairs=self.pairs or earlier.pairs, runs=self.runs or earlier.runs, seconds=seconds)

    @property
    def most_pairs(self) -> int:
        """Of any one comparison."""
        return self.pairs or 30

    @property
    def most_runs(self) -> int:
        """Of a tuning."""
        return self.runs or 80


def only_case(cases: Sequence[Case], command: str) -> Case:
    if len(cases) != 1:
        names = [case.title for case in cases[:5]] + (["…"] if len(cases) > 5 else [])
        raise UserError(
            f"{command} takes one case, and {len(cases)} are selected ({', '.join(names)}). "
            "Choose with --tags NAME and --set matrix.KEY=VALUE."
        )
    return cases[0]
