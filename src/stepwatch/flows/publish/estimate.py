"""What the runs of a dry run are likely to cost, going by the stored ones."""

import glob
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from statistics import fmean
from typing import Any

from stepwatch.analysis.views.spending import Shortening, Spending, shortening_of, spent_on, total_of
from stepwatch.errors import StepwatchError
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.plan.jobs import Launch
from stepwatch.model.history import History
from stepwatch.model.run import Declared, RunInfo
from stepwatch.model.series import series_key, title
from stepwatch.reports.spending import shortening_text, spending_text
from stepwatch.store.selection import Selection
from stepwatch.store.store import Store
from stepwatch.text import count

_RECENT, _TYPICAL = 50, 7
"""Of so many of a case's newest runs, so many tell what it costs."""


@dataclass(frozen=True)
class NightEstimate:
    spending: Spending
    seconds: float
    """Of all its runs, one after another."""
    runs: int
    untold: int
    """The runs of cases that have no history, which it leaves out."""
    shortenings: Mapping[str, Shortening]
    """By case."""

    def lines(self) -> Iterator[str]:
        without = f"; {count(self.untold, 'run')} with no history not counted" if self.untold else ""
        yield f"estimate for {count(self.runs, 'run')}, by earlier ones: {spending_text(self.spending)}{without}"
        yield from (f"{case}: {shortening_text(found)}" for case, found in self.shortenings.items())

    def to_json(self) -> dict[str, Any]:
        shorter = [{"case": case, **asdict(found)} for case, found in self.shortenings.items()]
        return {**asdict(self.spending), "runs": self.runs, "untold": self.untold, "shorter": shorter}


def estimate(launches: Sequence[Launch], workspace: Workspace) -> NightEstimate | None:
    """None where no case has a history. A dry run may also be made where the store cannot be reached."""
    cases = {_case(each.declared): each for each in launches}
    repeats = Counter(_case(each.declared) for each in launches)
    spendings, shortenings, seconds = {}, {}, 0.0
    try:
        with workspace.open_store() as store:
            for case, launch in cases.items():
                if runs := _earlier_runs(launch, store):
                    spendings[case] = spent_on(History.of(runs), repeats[case] / len(runs))
                    seconds += repeats[case] * fmean(run.facts["wall_seconds"] for run in runs)
                    if found := shortening_of(list(store.with_steps(_newest_series(runs)))):
                        shortenings[case[0]] = found
    except StepwatchError:
        return None
    told, total = sum(repeats[case] for case in spendings), total_of(spendings.values())
    return NightEstimate(total, seconds, told, len(launches) - told, shortenings) if total else None


def devices_of(launch: Launch) -> int:
    """One a node, where the target does not tell."""
    return int(launch.declared.facts.get("devices") or launch.job.nodes)


def _case(declared: Declared) -> tuple[str, object]:
    return title(str(declared.name), declared.labels), declared.facts.get("target")


def _earlier_runs(launch: Launch, store: Store) -> list[RunInfo]:
    """Failed ones too, since they are paid for, and trials where there is no other. Imported ones name no target."""
    declared = launch.declared
    wanted = {f"label.{key}": (glob.escape(value),) for key, value in declared.labels.items()}
    selection = Selection(words=(glob.escape(str(declared.name)),), wanted=wanted)
    ordinary = replace(selection, wanted=wanted | {"trial": ("",)})
    fixed = {key: declared.facts[key] for key in ("target", "devices") if key in declared.facts}
    alike = [
        replace(run, facts={"devices": devices_of(launch), **run.facts})
        for run in store.select(ordinary, _RECENT) or store.select(selection, _RECENT)
        if run.suite in (declared.suite, None)
        and run.labels == declared.labels
        and all(run.facts.get(key, value) == value for key, value in fixed.items())
        and run.facts.get("wall_seconds")
    ]
    return alike[-_TYPICAL:]


def _newest_series(runs: Sequence[RunInfo]) -> list[RunInfo]:
    good = [run for run in runs if run.outcome == "ok"]
    return [run for run in good if series_key(run) == series_key(good[-1])]
