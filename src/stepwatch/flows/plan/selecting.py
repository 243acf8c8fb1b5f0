"""From a command line to cases: find the suite or fall back on the catalogue, and find the GPU."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from stepwatch.errors import UserError, did_you_mean
from stepwatch.launchers import gpus
from stepwatch.model.run import Note
from stepwatch.readers.accelerators import accelerators, find_accelerator, require_accelerator
from stepwatch.suite import catalogue, find_suite
from stepwatch.suite.cases import Case, CaseFilter, plan
from stepwatch.suite.load import load_suite
from stepwatch.suite.schema import Suite
from stepwatch.trainers.commands import rules_of

_MAD_SECRETS = "MAD_SECRETS"
_MOST_NAMED = 8
"""Of the cases that are skipped for one reason."""


def suite_at(path: str | None, or_catalogue: bool) -> Suite:
    """The suite at a path, or the one here. `catalogue` names the catalogue, unless a file has that name."""
    named = path == catalogue.NAME and not Path(path).exists()
    if named or (or_catalogue and path is None and find_suite() is None):
        return catalogue.catalogue()
    return load_suite(Path(path) if path else None)


def select(suite: Suite, selection: CaseFilter, to_run: bool = True) -> tuple[list[Case], list[Note]]:
    """The cases, tuned for this machine's GPU where their target names none, and why others were left out."""
    selection = replace(selection, usual_name=_known)
    cases = _plan(suite, selection)
    if any(map(_depends_on_this_gpu, cases)) and (detected := detected_accelerator()):
        tuned = _plan(suite, replace(selection, accelerator=detected))
        cases = [new if _depends_on_this_gpu(old) else old for old, new in zip(cases, tuned, strict=True)]
    for case in cases:
        if to_run and _is_listed(case) and not case.target.accelerator:
            here = "no amd-smi, rocm-smi or nvidia-smi names a known one here"
            why = here if case.target.launcher == "local" else f"the target {case.target_name} names none"
            raise UserError(
                f"{case.title} is tuned for each GPU, and {why}. Give --accelerator, such as MI300X."
            )
    reasons = [_why_not(case) if to_run or case.target.accelerator else None for case in cases]
    notes = list(_skipped(cases, reasons))
    if all(reasons):
        raise UserError(f"Nothing is left to run: {notes[0].message}.")
    kept = [case for case, why in zip(cases, reasons, strict=True) if not why]
    return [_as_mad_runs(_with_architecture(case)) for case in kept], [
        *suite.document.notes,
        *_misspelt(suite),
        *dict.fromkeys(note for case in kept for note in case.notes),
        *notes,
    ]


def _plan(suite: Suite, selection: CaseFilter) -> list[Case]:
    """An entry of the catalogue runs in its own image, and a configuration file is overridden only on request."""
    cases = plan(suite, selection)
    if not catalogue.is_catalogue(suite):
        return cases
    if selection.target is None:
        targets = [catalogue.target_of(case.benchmark) for case in cases]
        plans = {name: plan(suite, replace(selection, target=name)) for name in set(targets)}
        cases = [plans[name][position] for position, name in enumerate(targets)]
    asked = {key.removeprefix("settings.") for key in selection.overrides}
    for position, case in enumerate(cases):
        if case.benchmark.name == catalogue.OWN_CONFIG and case.target_name in suite.targets:
            of_target = suite.targets[case.target_name].settings.keys() - asked
            cases[position] = case.changed(settings=dict.fromkeys(of_target))
    return cases


def _skipped(cases: list[Case], reasons: list[str | None]) -> Iterator[Note]:
    for reason in dict.fromkeys(filter(None, reasons)):
        titles = [case.title for case, why in zip(cases, reasons, strict=True) if why == reason]
        if len(titles) > _MOST_NAMED:
            titles = [f"{titles[0]} and {len(titles) - 1} more like it"]
        yield from (Note("skipped", f"skipped {title}: {reason}") for title in titles)


def _misspelt(suite: Suite) -> Iterator[Note]:
    """What is kept under a name that no accelerator has would silently never apply."""
    layers = [suite.defaults, *suite.benchmarks]
    for name in dict.fromkeys(name for layer in layers for name in (*layer.accelerators, *layer.only_on)):
        if not find_accelerator(name):
            hint = did_you_mean(name.upper(), list(accelerators()))
            yield Note(
                "unknown-accelerator", f"{suite.document.path}: no accelerator is named {name!r}.{hint}"
            )


def detected_accelerator() -> str | None:
    """This machine's GPU, if it is a known one."""
    found = (find_accelerator(gpu.get("name", "")) for gpu in gpus.query())
    return next((accelerator.name for accelerator in found if accelerator), None)


def _is_listed(case: Case) -> bool:
    return catalogue.is_catalogue(case.suite) or case.benchmark.uses is not None


def _depends_on_this_gpu(case: Case) -> bool:
    """Without one a container gets no devices, and some trainers look for other hardware."""
    own, benchmark = case.suite.benchmarks[int(case.place[1])], case.benchmark
    tuned = _is_listed(case) or own.accelerators or case.suite.defaults.accelerators or benchmark.only_on
    depends = (
        tuned or case.target.container or rules_of(benchmark.trainer).needs_accelerator(benchmark.settings)
    )
    return bool(depends) and case.target.launcher == "local" and not case.target.accelerator


def _why_not(case: Case) -> str | None:
    wanted, given = case.benchmark.only_on, case.target.accelerator
    if wanted and given and _known(given) not in map(_known, wanted):
        return f"it is only for {', '.join(wanted)}, not {given}"
    if not catalogue.is_catalogue(case.suite):
        return None
    benchmark = case.benchmark
    if benchmark.name == catalogue.OWN_CONFIG and not benchmark.config:
        return "it trains a configuration file of yours. Name one with --set config=FILE"
    if benchmark.nodes not in (None, 1) and case.target.launcher == "local":
        return f"it needs {benchmark.nodes} nodes. Give --target slurm, or name it under `uses` in a suite"
    if case.target.container and benchmark.workdir != case.suite.targets[case.target_name].workdir:
        return f"the image of the target {case.target_name} is not made for it. Leave --target out"
    if case.target.container and given and require_accelerator(given).vendor != "amd":
        return (
            f"the catalogue's image is for AMD GPUs, not {given}. `--target local` trains with no container"
        )
    return None


def _known(name: str) -> str:
    return accelerator.name if (accelerator := find_accelerator(name)) else name


def _with_architecture(case: Case) -> Case:
    known = find_accelerator(case.target.accelerator or "")
    return replace(case, architecture=known.arch if known else None)


def _as_mad_runs(case: Case) -> Case:
    """As MAD does, hand on every MAD_SECRETS variable, and its Hugging Face token under the usual name."""
    token = os.environ.get(f"{_MAD_SECRETS}_HFTOKEN")
    if token and not os.environ.get("HF_TOKEN"):
        os.environ["HF_TOKEN"] = token  # secrets reach a job by name, from this process
    wanted = [name for name in os.environ if _MAD_SECRETS in name]
    if token or _is_listed(case):
        wanted.append("HF_TOKEN")
    names = [name for name in wanted if os.environ.get(name) and name not in case.benchmark.env]
    secrets = [] if case.target.launcher == "kubernetes" else sorted(names)
    in_catalogue = catalogue.is_catalogue(case.suite)
    return replace(case, folder=Path.cwd() if in_catalogue else case.folder).changed(secrets=secrets)
