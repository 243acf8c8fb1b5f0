"""The keys of a tuning: their values as `--over` spells them, what the suite has now, and how to write the winner."""

import os
import re
from collections.abc import Mapping, Sequence

import yaml

from stepwatch.analysis.tuning.space import as_number
from stepwatch.errors import UserError
from stepwatch.flows.build.commits import is_git
from stepwatch.flows.plan.selecting import detected_accelerator
from stepwatch.flows.plan.variants import IMAGE, Variant, varied
from stepwatch.model import xla
from stepwatch.readers.accelerators import find_accelerator
from stepwatch.suite import catalogue
from stepwatch.suite.cases import Case, CaseFilter
from stepwatch.suite.schema import Benchmark
from stepwatch.trainers.commands import rules_of

MOST_KEYS, MOST_WORDS, MOST_NUMBERS = 40, 100, 10_000
_RANGE = re.compile(r"\s*(-?\d{1,15})\s*\.\.\s*(-?\d{1,15})\s*(?::\s*(\d{1,15})\s*)?")
_VALUE = re.compile(r"""(?:\[[^\]]*\]|\([^)]*\)|"[^"]*"|[^,\n])+""")
"""Commas part the values, except within brackets and double quotes."""


def values_in(key: str, text: str) -> list[str]:
    """`a,b,c`, where any of them may be a range such as `1..32`, or `8..128:8` for every eighth."""
    values: list[str] = []
    for word in filter(None, map(str.strip, _VALUE.findall(text))):
        if found := _RANGE.fullmatch(word):
            low, high = sorted(map(int, found.groups()[:2]))
            numbers = range(low, high + 1, int(found[3] or 1) or 1)
            if len(values) + len(numbers) > MOST_NUMBERS:
                raise UserError(
                    f"--over {key}: over {MOST_NUMBERS:,} values. Give a stride, as in 0..65536:256."
                )
            values += map(str, numbers)
        elif re.fullmatch(r"[-\d. ]*\d *\.\.[-\d.: ]*", word):
            raise UserError(
                f"--over {key}: {word} is not a range of whole numbers. List the values: 0.5,0.75,1."
            )
        else:
            values.append(word[1:-1] if re.fullmatch('"[^"]*"', word) else word)
    if not values:
        raise UserError(f"--over {key}: give its values, as in {key}=a,b,c or {key}=1..32.")
    return values


def check_size(over: Mapping[str, Sequence[str]]) -> None:
    words = sum(len(values) for values in over.values() if any(as_number(value) is None for value in values))
    if len(over) > MOST_KEYS or words > MOST_WORDS:
        raise UserError(
            f"--over takes up to {MOST_KEYS} keys, with up to {MOST_WORDS} values that are not numbers. "
            "Tune some of them first."
        )


def default_space(case: Case) -> dict[str, list[str]]:
    """What the benchmark's trainer is known to gain from on its accelerator."""
    accelerator = find_accelerator(case.target.accelerator or "")
    spelled = rules_of(case.benchmark.trainer).tuning_space(accelerator)
    if not spelled:
        raise UserError(
            f"Say what to tune in {case.title}: --over KEY=a,b,c or --over KEY=1..32. "
            "Its trainer has no usual keys, or none without a known --accelerator."
        )
    return {key: values_in(key, text) for key, text in spelled.items()}


def current_value(case: Case, key: str) -> str | None:
    """None where the suite does not set the key."""
    benchmark, (kind, _, name) = case.benchmark, key.partition(".")
    env = {**(os.environ if case.target.inherits_env else {}), **benchmark.env}
    if kind == "xla":
        return xla.flags(" ".join(env.get(variable) or "" for variable in xla.VARIABLES)).get(key)
    if kind == "source" and name in case.sources:
        return case.sources[name].ref
    of_the_launch = {
        IMAGE: case.target.container.image if case.target.container else None,
        "nodes": str(benchmark.nodes or 1),
        "nic": case.target.nic,
        "config": benchmark.config,
    }
    by_prefix = {"env": env, "matrix": case.labels, "settings": benchmark.settings}
    if name and kind in by_prefix:
        return by_prefix[kind].get(name)
    return next((each[key] for each in (case.labels, benchmark.settings, of_the_launch) if key in each), None)


def as_yaml(case: Case, selection: CaseFilter, changes: Variant) -> str:
    """What to add to the benchmark to get some changes. What has no place there is named in a comment."""
    old, new = case.benchmark, _with(case, selection, changes)
    layer: dict[str, object] = {"nodes": new.nodes} if new.nodes != old.nodes else {}
    for part, before, after in (("settings", old.settings, new.settings), ("env", old.env, new.env)):
        if changed := {key: _scalar(value) for key, value in after.items() if before.get(key) != value}:
            layer[part] = changed
    accelerator = accelerator_of(case)
    document = {"accelerators": {accelerator: layer}} if accelerator else layer
    text = yaml.safe_dump(document, sort_keys=False, width=float("inf"), allow_unicode=True) if layer else ""
    comments = [
        f"# also set {key} to {value!r}\n" for key, value in changes.items() if _is_elsewhere(case, key)
    ]
    return text + "".join(comments)


def accelerator_of(case: Case) -> str | None:
    """The target's, or else this machine's where the case runs here."""
    return case.target.accelerator or (detected_accelerator() if case.target.launcher == "local" else None)


def _with(case: Case, selection: CaseFilter, changes: Variant) -> Benchmark:
    own = {key: value for key, value in changes.items() if not _is_elsewhere(case, key)}
    return varied(case, selection, own).benchmark


def _is_elsewhere(case: Case, key: str) -> bool:
    name = key.removeprefix("matrix.")
    is_setting = key in case.benchmark.settings
    return (
        is_git(key) or key == IMAGE or (not is_setting and (name in case.labels or key in ("nic", "config")))
    )


def _scalar(value: str | None) -> object:
    """`12` and `true` without quotes, where a suite would read back the very same text."""
    if value in ("true", "false"):
        return value == "true"
    return int(value) if value and re.fullmatch(r"0|-?[1-9][0-9]{0,14}", value) else value


def outranked(case: Case, selection: CaseFilter, changes: Variant) -> list[str]:
    """The changed keys that the target sets too, so that YAML in the benchmark would have no effect."""
    target = case.suite.targets.get(case.target_name)
    if target is None or catalogue.is_catalogue(case.suite):
        return []
    old, new = case.benchmark, _with(case, selection, changes)
    found = [key for key in target.settings if old.settings.get(key) != new.settings.get(key)]
    found += [name for name in target.env if old.env.get(name) != new.env.get(name)]
    return [*found, "nodes"] if target.nodes and new.nodes != old.nodes else found
