"""Finished tunings, kept in `$STEPWATCH_HOME/tunings` with all their trials."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stepwatch import rundir
from stepwatch.errors import UserError
from stepwatch.flows.keep import records
from stepwatch.model.masked import run_masker
from stepwatch.model.run import Note
from stepwatch.model.tuning import Tuning, tuning_to_json

FORMAT = 1
"""History: 1 is the first."""


@dataclass(frozen=True)
class Tunings:
    tunings: list[Tuning]
    """Newest first."""
    warnings: list[Note]
    """One for each file that could not be read."""


def keep_tuning(tuning: Tuning) -> None:
    records.write(
        _folder() / f"{tuning.id}.json", {"format": FORMAT, **run_masker().data(tuning_to_json(tuning))}
    )


def finished_tunings() -> Tunings:
    tunings: list[Tuning] = []
    warnings = []
    for path in sorted(_folder().glob("*.json")):
        try:
            tunings += filter(None, [records.read(path, Tuning, _of_this_format)])
        except UserError as error:
            warnings.append(Note("damaged-tuning", str(error)))
    return Tunings(sorted(tunings, key=lambda tuning: tuning.finished.timestamp(), reverse=True), warnings)


def _of_this_format(document: dict[str, Any]) -> Any:
    if document["format"] != FORMAT:
        raise ValueError("another format")
    return run_masker().data(document)


def _folder() -> Path:
    return rundir.home() / "tunings"
