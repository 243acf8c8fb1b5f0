"""A case with some things changed: any key of `--set`, or `commit`, `image` or `xla.FLAG`."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace

from stepwatch.errors import UserError
from stepwatch.flows.build.commits import COMMIT, at_commit, is_git
from stepwatch.flows.plan.selecting import select
from stepwatch.model import xla
from stepwatch.model.accelerator import CPU
from stepwatch.model.policy import Policy
from stepwatch.model.run import RunInfo
from stepwatch.model.verdict import Suspect
from stepwatch.readers.accelerators import find_accelerator
from stepwatch.suite import catalogue
from stepwatch.suite.cases import Case, CaseFilter, plan
from stepwatch.suite.policies import Policies
from stepwatch.suite.schema import Suite

Variant = Mapping[str, str | None]
"""None takes a setting, a variable or a flag away."""

IMAGE = "image"


def cases_of(suite: Suite, selection: CaseFilter) -> list[Case]:
    """As `run` would choose them."""
    return select(suite, selection)[0]


def case_of_run(suite: Suite, selection: CaseFilter, run: RunInfo) -> tuple[Case, CaseFilter]:
    """The case of a suite that made a run, and the selection that gives it."""
    if run.suite not in (None, suite.name) or run.name not in {each.name for each in suite.benchmarks}:
        raise UserError(f"it is no benchmark of {suite.document.path}")
    selection = replace(selection, target=selection.target or run.facts.get("target"))
    if catalogue.is_catalogue(suite):
        selection = replace(selection, tags=[run.name])
    had = find_accelerator(run.facts.get("accelerator", ""))
    if had and had.name != CPU and not plan(suite, selection)[0].target.accelerator:
        selection = replace(selection, accelerator=had.name)
    for fixed in ({}, {f"matrix.{key}": value for key, value in run.labels.items()}):
        chosen = replace(selection, overrides={**selection.overrides, **fixed})
        for case in cases_of(suite, chosen):
            if (case.benchmark.name, case.labels) == (run.name, run.labels):
                return case, chosen
    raise UserError(f"{suite.document.path} has no case with its labels")


def selecting(selection: CaseFilter, variant: Variant) -> CaseFilter:
    """A selection with those keys of a variant that `--set` takes."""
    plain = {key: value for key, value in variant.items() if value is not None and not _is_ours(key)}
    return replace(selection, overrides={**selection.overrides, **plain})


def varied(case: Case, selection: CaseFilter, variant: Variant) -> Case:
    """A case of a selection under a variant. Raises ServiceError for a commit that cannot be checked out."""
    cases = [each for each in cases_of(case.suite, selecting(selection, variant)) if each.place == case.place]
    if not cases:
        raise UserError(f"{case.title} has no case with {spelled(variant)}: its matrix excludes that.")
    case = max(cases, key=lambda each: len(each.labels.items() & case.labels.items()))
    for key, value in variant.items():
        kind, _, name = key.partition(".")
        if kind == "xla":
            case = _with_flag(case, name, value)
        elif key == IMAGE and value:
            case = _with_image(case, value)
        elif value is None and kind in ("env", "settings"):
            case = case.changed(**{kind: {name: None}})
    commit = variant.get(COMMIT)
    return at_commit(case, commit) if commit else case


def one_by_one(case: Case, changes: Mapping[str, str]) -> dict[str, str | None]:
    """Changes, with a whole new XLA_FLAGS taken apart into the flags in which it differs from the case's."""
    found: dict[str, str | None] = {}
    for key, value in changes.items():
        if key.startswith("env.") and key[4:] in xla.VARIABLES:
            old, new = xla.flags(_variable(case, key[4:])), xla.flags(value)
            found |= {flag: new.get(flag) for flag in old | new if old.get(flag) != new.get(flag)}
        else:
            found[key] = value
    return found


def settable(case: Case, suspects: Iterable[Suspect]) -> tuple[dict[str, str | None], dict[str, str | None]]:
    """The variants that bring back what suspects were before and after, for those that a run can be given.

    A trainer also logs settings that it has worked out, so only those that the suite gives it count.
    """
    before, after = {}, {}
    for suspect in suspects:
        kind, _, name = suspect.key.partition(".")
        if kind == "setting":
            usable = case.benchmark.command is not None or name in case.benchmark.settings
        elif is_git(suspect.key) or suspect.key == IMAGE:
            # A built image follows from its sources, and fixing it would hide them.
            pulled = case.target.container and "builds." not in case.target.container.image
            there = pulled if kind == IMAGE else kind == COMMIT or name in case.sources
            usable = bool(there and suspect.before and suspect.after)
        else:
            usable = kind in ("env", "xla")
        if usable:
            key = f"settings.{name}" if kind == "setting" else suspect.key
            before[key], after[key] = suspect.before, suspect.after
    return before, after


def policy_of(case: Case, min_change: float | None) -> Policy:
    """The suite's checks for a case, under the command line's smallest change of interest."""
    return Policies(case.suite, min_change).of_benchmark(case.benchmark, case.target.accelerator)


def spelled(variant: Variant) -> str:
    """For people."""
    return ", ".join(f"no {key}" if value is None else f"{key}={value}" for key, value in variant.items())


def _is_ours(key: str) -> bool:
    return key in (COMMIT, IMAGE) or key.startswith("xla.")


def _with_image(case: Case, image: str) -> Case:
    container = case.target.container
    if container is None:
        raise UserError(f"The target {case.target_name} has no container. A setting is settings.image.")
    if image.startswith("-"):
        raise UserError(f"{image!r} is not the name of an image.")
    changed = container.model_copy(update={"image": image})
    return replace(case, target=case.target.model_copy(update={"container": changed}))


def _with_flag(case: Case, flag: str, value: str | None) -> Case:
    holders = [name for name in xla.VARIABLES if f"xla.{flag}" in xla.flags(_variable(case, name))]
    name = holders[0] if holders else xla.VARIABLES[flag.startswith(("xla_tpu_", "xla_jf_", "megascale_"))]
    return case.changed(env={name: xla.with_flag(_variable(case, name), flag, value)})


def _variable(case: Case, name: str) -> str:
    return case.benchmark.env.get(name, os.environ.get(name) if case.target.inherits_env else None) or ""
