"""Finished tunings, kept in `$STEPWATCH_HOME/tunings` with all their trials."""

import json
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from stepwatch import rundir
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
    _folder().mkdir(parents=True, exist_ok=True)
    document = json.dumps(
        {"format": FORMAT, **run_masker().data(tuning_to_json(tuning))}, indent=1, allow_nan=False
    )
    rundir.write_atomically(_folder() / f"{tuning.id}.json", document.encode())


def finished_tunings() -> Tunings:
    tunings, warnings, schema = [], [], TypeAdapter(Tuning)
    for path in sorted(_folder().glob("*.json")):
        try:
            document = json.loads(path.read_bytes())
            if document["format"] > FORMAT:
                warnings.append(
                    Note("newer-tuning", f"{path}: written by a newer stepwatch. Upgrade to see it.")
                )
            else:
                tunings.append(schema.validate_python(run_masker().data(document)))
        except (OSError, ValueError, KeyError, TypeError, RecursionError):
            warnings.append(
                Note("damaged-tuning", f"{path}: damaged record of a tuning. Copy it again, or remove it.")
            )
    return Tunings(sorted(tunings, key=lambda tuning: tuning.finished.timestamp(), reverse=True), warnings)


def _folder() -> Path:
    return rundir.home() / "tunings"
