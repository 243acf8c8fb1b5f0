"""From a command line to cases: find the suite or fall back on the catalogue, and find the GPU."""

import os
from dataclasses import replace
from pathlib import Path

from stepwatch.errors import UserError
from stepwatch.launchers import gpus
from stepwatch.model.run import Note
from stepwatch.readers.accelerators import find_accelerator
from stepwatch.suite import catalogue
from stepwatch.suite.cases import Case, Selection, plan
from stepwatch.suite.load import find_suite, load_suite
from stepwatch.suite.schema import Suite

_MAD_SECRETS = "MAD_SECRETS"


def suite_at(path: str | None, or_catalogue: bool) -> Suite:
    """The suite at a path, or the one here. `catalogue` names the catalogue, unless a file has that name."""
    named = path == catalogue.NAME and not Path(path).exists()
    if named or (or_catalogue and path is None and find_suite() is None):
        return catalogue.catalogue()
    return load_suite(Path(path) if path else None)


def select(suite: Suite, selection: Selection, to_run: bool = True) -> tuple[list[Case], list[Note]]:
    """The cases, tuned for this machine's GPU where their target names none, and why others were left out."""
    if known := find_accelerator(selection.accelerator or ""):
        selection = replace(selection, accelerator=known.name)
    cases = plan(suite, selection)
    if any(map(_depends_on_this_gpu, cases)) and (detected := detected_accelerator()):
        cases = plan(suite, replace(selection, accelerator=detected))
    if to_run and (
        unknown := next((case for case in cases if _is_listed(case) and not case.target.accelerator), None)
    ):
        raise UserError(
            f"{unknown.title} is tuned for each GPU, and no amd-smi, rocm-smi or nvidia-smi names a known one here. "
            "Give --accelerator, such as MI300X."
        )
    reasons = [_why_not(case) if to_run or case.target.accelerator else None for case in cases]
    notes = [
        Note("skipped", f"skipped {case.title}: {why}")
        for case, why in zip(cases, reasons, strict=True)
        if why
    ]
    if len(notes) == len(cases):
        raise UserError(f"Nothing is left to run: {notes[0].message}.")
    return [
        _as_mad_runs(_with_architecture(case)) for case, why in zip(cases, reasons, strict=True) if not why
    ], notes


def detected_accelerator() -> str | None:
    """This machine's GPU, if it is a known one."""
    found = (find_accelerator(gpu.get("name", "")) for gpu in gpus.query())
    return next((accelerator.name for accelerator in found if accelerator), None)


def _is_listed(case: Case) -> bool:
    return case.suite.document.path == catalogue.PATH or case.benchmark.uses is not None


def _depends_on_this_gpu(case: Case) -> bool:
    own = case.suite.benchmarks[int(case.place[1])]
    tuned = _is_listed(case) or own.accelerators or case.suite.defaults.accelerators or case.benchmark.only_on
    return bool(tuned) and case.target.launcher == "local" and not case.target.accelerator


def _why_not(case: Case) -> str | None:
    wanted, given = case.benchmark.only_on, case.target.accelerator
    if wanted and given and _known(given) not in map(_known, wanted):
        return f"it is only for {', '.join(wanted)}, not {given}"
    if (
        case.suite.document.path == catalogue.PATH
        and case.benchmark.nodes
        and case.target.launcher == "local"
    ):
        return f"it needs {case.benchmark.nodes} nodes. Name it under `uses` in a suite with a cluster target"
    return None


def _known(name: str) -> str:
    return accelerator.name if (accelerator := find_accelerator(name)) else name


def _with_architecture(case: Case) -> Case:
    known = find_accelerator(case.target.accelerator or "")
    return replace(case, architecture=known.arch if known else None)


def _as_mad_runs(case: Case) -> Case:
    """As MAD does, hand on every MAD_SECRETS variable, and its Hugging Face token under the usual name."""
    if not _is_listed(case):
        return case
    if token := os.environ.get(f"{_MAD_SECRETS}_HFTOKEN"):
        os.environ.setdefault("HF_TOKEN", token)  # secrets reach a job by name, from this process
    names = [
        name for name, value in os.environ.items() if value and (_MAD_SECRETS in name or name == "HF_TOKEN")
    ]
    secrets = [] if case.target.launcher == "kubernetes" else sorted(names)
    in_catalogue = case.suite.document.path == catalogue.PATH
    return replace(case, folder=Path.cwd() if in_catalogue else case.folder).changed(secrets=secrets)
