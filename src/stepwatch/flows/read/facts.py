"""Joins what a run showed with what was declared of it. What it showed wins."""

import re
from dataclasses import dataclass
from typing import Any

from stepwatch.model import xla
from stepwatch.model.accelerator import CPU
from stepwatch.model.facts import typed_facts
from stepwatch.model.ranks import HOST_OF_RANK
from stepwatch.model.run import Declared, Facts, Note
from stepwatch.model.series import HARDWARE, WORKLOAD
from stepwatch.readers.accelerators import find_accelerator
from stepwatch.readers.logs.reading import Reading
from stepwatch.text import is_version
from stepwatch.trainers.common import precision_name


@dataclass(frozen=True)
class Joined:
    facts: dict[str, Any]
    suspects: dict[str, str]
    notes: list[Note]
    fell_back: bool
    """An accelerator was asked for, and the run shows that it used the CPU."""


def join(reading: Reading, declared: Declared) -> Joined:
    """The facts and suspects of a run, and a note for each declaration that the run contradicts."""
    observed, stated = _tidy(reading.facts), _tidy(declared.facts)
    # A launcher knows the machines. A rank in a container knows only the container's name.
    hosts = {} if "launcher" in stated else _hosts_of_ranks(observed)
    suspects = {**declared.suspects, **hosts, **reading.suspects}
    suspects |= xla.flags(str(observed.get("xla_flags", "")))
    claims = [(key, stated[key], observed.get(key)) for key in (*WORKLOAD, *HARDWARE) if key in stated]
    for key, label in declared.labels.items():
        if key in ("accelerator", "gpu", "hardware") and (named := find_accelerator(label)):
            claims.append((key, named.name, observed.get("accelerator", stated.get("accelerator"))))
        elif label[:1].isdigit() and not is_version(suspects.get(key, label), label):
            claims.append((key, label, suspects[key]))
    notes = [
        Note("not-as-declared", f"Declared {key} is {claim}, but the run shows {seen}.")
        for key, claim, seen in claims
        if seen not in (None, claim)
    ]
    wanted = stated.get("accelerator") or observed.get("hardware")
    labelled = any(key in ("accelerator", "gpu", "hardware") and claim != CPU for key, claim, _ in claims)
    if "accelerator" in observed:
        stated.pop("architecture", None)
    facts = stated | observed | {key: suspects[key] for key in ("jax",) if key in suspects}
    return Joined(
        facts, suspects, notes, observed.get("accelerator") == CPU and (wanted not in (None, CPU) or labelled)
    )


def _hosts_of_ranks(facts: Facts) -> dict[str, str]:
    names = {str(name) for key, name in facts.items() if key.startswith(HOST_OF_RANK) and name}
    return {"hosts": ",".join(sorted(names))} if names else {}


def _tidy(facts: Facts) -> dict[str, Any]:
    """Facts in one spelling, without those that analysis could not use."""
    tidy = typed_facts(facts)
    if "precision" in tidy:
        tidy["precision"] = precision_name(tidy["precision"])
    if "accelerator" in tidy and (known := find_accelerator(tidy["accelerator"])):
        tidy |= {"accelerator": known.name} | ({"architecture": known.arch} if known.arch else {})
        tidy |= {"vendor": known.vendor} if known.vendor else {}
    elif re.fullmatch(r"gfx\w+|sm_\d+", tidy.get("accelerator", "")):  # shared by parts with different peaks
        tidy["architecture"] = tidy.pop("accelerator")
    return tidy
