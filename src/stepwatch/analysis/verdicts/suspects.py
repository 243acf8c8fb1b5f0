"""What changed between good runs and bad ones."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from stepwatch.analysis.stats.clocks import Clock, is_lower
from stepwatch.model.run import Note, RunInfo
from stepwatch.model.series import WORKLOAD
from stepwatch.model.verdict import Suspect

_COMMIT = re.compile("[0-9a-f]{7,64}")
KINDS = ("commit", "source.", "image", "xla.", "setting.", "env.", "driver", "hosts")
SET_OR_ABSENT = ("xla", "env")
"""Flags and variables are recorded only when set, so their absence is a value."""
GPU_CLOCK, GPU_POWER_CAP = "gpu.clock", "gpu.power_cap"
_CLOCK_DROP = 0.03
"""Room temperature moves a power-capped GPU's clock from night to night. A smaller drop is no suspect."""
_MOVING_ON = ("commit", "source.", "image")
RUN_NAME = "setting.run_name"
_OUTPUT_FOLDERS = tuple(
    f"setting.{name}" for name in ("base_output_directory", "output_dir", "job.dump_folder", "save")
)
"""As MaxText, Transformers, torchtitan and Megatron name theirs."""
_OWN_KEYS = (*_OUTPUT_FOLDERS, RUN_NAME)
_WITH_DIGITS = re.compile(r"(?<![^\W_])(?=[^\W_]*\d)[^\W_]+")
_WORD = re.compile(r"\w")
_FORMULA_CHANGE = 0.015
"""FLOPs a token are worked out from rounded rates, which move them by less than this."""


def find_suspects(good: Sequence[RunInfo], bad: Sequence[RunInfo]) -> tuple[Suspect, ...]:
    """What differs between the last good and the first bad run, both sides being oldest first.

    A value that good runs have had too is innocent, and a key that keeps changing among them (a run's name, a
    port) says nothing. Code and nightly builds are the exception: they change every night, and the cause is
    usually among them.
    """
    before, after = suspects_of(good[-1]), suspects_of(bad[0])
    earlier = [suspects_of(run) for run in good]
    recorded_by_both = {_kind(key) for key in before} & {_kind(key) for key in after}
    found = []
    for key in before.keys() | after.keys():
        old, new = before.get(key), after.get(key)
        is_recorded = "." in key and _kind(key) in recorded_by_both
        told = None not in (old, new) or is_recorded or _kind(key) in SET_OR_ABSENT
        if (
            old != new
            and told
            and before
            and after
            and not _named_after_the_run(key, before, after)
            and not _innocent(key, new, [s.get(key) for s in earlier])
        ):
            found.append(Suspect(key, old, new, _link(key, old, new, bad[0])))
    found.sort(key=lambda suspect: (_order(suspect.key), suspect.key))
    return (*_other_series(good[-1], bad[0], found), *found, *_slower_gpus(good, bad))


def is_of_machine(key: str) -> bool:
    """Whether a suspect tells where a run happened to land, which a rerun cannot choose."""
    return key.startswith(("hosts", "gpu."))


def is_deliberate(key: str) -> bool:
    """Whether a suspect is a version or a setting, which somebody changed, and not code or a machine."""
    return not key.startswith(("commit", "source.")) and not is_of_machine(key)


def differ_deliberately(a: RunInfo, b: RunInfo) -> bool:
    """Whether two runs have another version or setting, beyond their names and the paths that are made of them."""
    differing = {key for key, _ in a.suspects.items() ^ b.suspects.items()}
    return any(
        is_deliberate(key) and not _named_after_the_run(key, a.suspects, b.suspects) for key in differing
    )


def _other_series(good: RunInfo, bad: RunInfo, found: Sequence[Suspect]) -> Iterator[Suspect]:
    """The labels and the workload, where two runs are of different series."""
    before, after = ({key: run.facts.get(key) for key in WORKLOAD} | dict(run.labels) for run in (good, bad))
    for key, old in before.items():
        if None not in (old, after.get(key)) and old != after[key] and all(each.key != key for each in found):
            yield Suspect(key, str(old), str(after[key]))


def _slower_gpus(good: Sequence[RunInfo], bad: Sequence[RunInfo]) -> Iterator[Suspect]:
    """A power cap or a clock that is lower than in every good run."""
    caps_before, caps_after = _power_caps(good), _power_caps(bad[:1])
    if caps_before and caps_after and caps_after[0] < min(caps_before):
        yield Suspect(GPU_POWER_CAP, f"{caps_before[-1]:,.0f} W", f"{caps_after[0]:,.0f} W")
    clocks_before, clocks_after = _clocks(good), _clocks(bad)
    if clocks_before and clocks_after:
        usual, now = Clock.typical(clocks_before), Clock.typical(clocks_after)
        if now.mhz < min(clock.mhz for clock in clocks_before) and is_lower(now, usual, by=_CLOCK_DROP):
            yield Suspect(GPU_CLOCK, f"{usual.mhz:,.0f} MHz", f"{now.mhz:,.0f} MHz")


def gpu_gauges(run: RunInfo) -> dict[str, tuple[float, float, str]]:
    """By suspect: a run's reading, its part of the least drop that counts, and the reading in words."""
    gauges = {}
    for cap in _power_caps([run]):
        gauges[GPU_POWER_CAP] = (cap, 0.0, f"{cap:,.0f} W")
    for clock in _clocks([run]):
        gauges[GPU_CLOCK] = (clock.mhz, clock.doubt(_CLOCK_DROP), f"{clock.mhz:,.0f} MHz")
    return gauges


def _gpu_facts(runs: Sequence[RunInfo]) -> list[dict[str, Any]]:
    """Only the numbers above zero, since a user's own fact may have that name."""
    return [
        {key: value for key, value in facts.items() if isinstance(value, int | float) and value > 0}
        for run in runs
        if isinstance(facts := run.facts.get("gpu"), Mapping)
    ]


def _power_caps(runs: Sequence[RunInfo]) -> list[float]:
    return [gpu["power_cap_watts"] for gpu in _gpu_facts(runs) if gpu.get("power_cap_watts")]


def _clocks(runs: Sequence[RunInfo]) -> list[Clock]:
    """A run's GPUs step together, so what counts is how often they were sampled. Older runs do not say."""
    return [Clock(gpu["mhz"], gpu.get("samples", 1)) for gpu in _gpu_facts(runs) if gpu.get("mhz")]


def slower_gpus(earlier: Sequence[RunInfo], later: Sequence[RunInfo]) -> tuple[Note, ...]:
    """A note for each way in which the GPUs are slower than they were, whether or not the steps are."""
    names = {GPU_CLOCK: "clock", GPU_POWER_CAP: "power cap"}
    return tuple(
        Note(
            "slow-gpu", f"the GPUs' {names[each.key]} is {each.after}, against {each.before} in earlier runs"
        )
        for each in _slower_gpus(earlier, later)
    )


def suspects_of(run: RunInfo) -> dict[str, str]:
    commit = {"commit": run.context.commit} if run.context.commit else {}
    return {**commit, **run.suspects}


def flop_formula(before: float | None, after: float | None, runs: Sequence[RunInfo]) -> tuple[Note, ...]:
    """A note where the FLOPs that the trainer counts for a token have changed.

    Small rates are logged with few digits. `runs` say how far that rounding can move each of the two counts.
    """
    rounding = 2 * max(run.facts.get("flop_rounding", 0) for run in runs)
    if not before or not after or abs(after / before - 1) < _FORMULA_CHANGE:
        return ()
    if abs(after - before) <= rounding * max(before, after):
        return ()
    message = (
        f"the FLOP formula or the model changed: a token counts {after / before - 1:+.1%} FLOPs, "
        "which moves TFLOP/s and MFU by as much at the same speed"
    )
    return (Note("flop-formula", message),)


def lagging_rank(good: Sequence[RunInfo], bad: Sequence[RunInfo]) -> tuple[Note, ...]:
    """A note where the later runs all waited for one rank, and the last good run waited for none."""
    ranks = {run.facts.get("lagging_rank") for run in bad}
    if len(ranks) > 1 or None in ranks or "lagging_rank" in good[-1].facts:
        return ()
    return (Note("slow-host", f"rank {ranks.pop()} newly lags the others"),)


def _kind(key: str) -> str:
    return key.partition(".")[0]


def own_names(suspects: Mapping[str, str]) -> dict[str, str]:
    """By key: the folder of a run's output, and its name. Other paths are made of them."""
    return {key: value for key in _OWN_KEYS if (value := suspects.get(key, "").rstrip("/"))}


def gist(key: str, value: str, names: Mapping[str, str]) -> str:
    """What is left of a setting that can differ for a reason. In a path, each of its run's `names` stands as `<KEY>`.

    The output folder itself is often dated or numbered, so only its words without digits count.
    """
    if not key.startswith("setting."):
        return value
    if key == RUN_NAME:
        return f"<{key}>"
    if key in _OUTPUT_FOLDERS:
        return _WITH_DIGITS.sub("#", _without_name(value.rstrip("/"), names))
    if "/" not in value:
        return value
    for own, folder in names.items():
        if own != RUN_NAME and f"{value}/".startswith(f"{folder}/"):
            return f"<{own}>{_without_name(value[len(folder) :], names)}"
    return _without_name(value, names)


def _without_name(path: str, names: Mapping[str, str]) -> str:
    """Only where the run's name is a word of its own."""
    if not (name := names.get(RUN_NAME)):
        return path
    done, *rest = path.split(name)
    for piece in rest:
        is_part = _WORD.match(done[-1:]) or _WORD.match(piece)
        done += f"{name if is_part else f'<{RUN_NAME}>'}{piece}"
    return done


def _named_after_the_run(key: str, before: Mapping[str, str], after: Mapping[str, str]) -> bool:
    """A run's name, its output folder, and the paths that are made of them differ between any two runs."""
    if key not in before or key not in after:
        return False
    return gist(key, before[key], own_names(before)) == gist(key, after[key], own_names(after))


def _innocent(key: str, value: str | None, among_good: Sequence[str | None]) -> bool:
    if value in among_good:
        return True
    if key.startswith(_MOVING_ON) or not key.startswith(KINDS):
        return False
    return len(set(among_good)) > 1


def _order(key: str) -> int:
    """Packages first, then the kinds in order."""
    return next((position for position, kind in enumerate(KINDS) if key.startswith(kind)), -1)


def _link(key: str, old: str | None, new: str | None, run: RunInfo) -> str | None:
    page = comparing_pages(run).get(key)
    return f"{page}{old}...{new}" if page and is_commit(old) and is_commit(new) else None


def is_commit(value: str | None) -> bool:
    return bool(value and _COMMIT.fullmatch(value))


def comparing_pages(run: RunInfo) -> dict[str, str]:
    """For each suspect that is a commit: the address of its repository's page that compares `OLD...NEW`."""
    repositories = {"commit": run.context.repository}
    if isinstance(sources := run.facts.get("sources"), dict):
        repositories |= {f"source.{name}": repository for name, repository in sources.items()}
    return {
        key: f"{repository}/{'-/' if 'gitlab' in repository else ''}compare/"
        for key, repository in repositories.items()
        if repository and isinstance(repository, str)
    }
