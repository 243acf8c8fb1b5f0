"""The home's copy of each decision, so that a rebuilt store keeps them.

`$STEPWATCH_HOME/runs/decisions/ID.json` lies among the runs so that it travels with them.
"""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath

from stepwatch import rundir
from stepwatch.model.decision import Decision, decision_from_json, decision_to_json


def write(decisions: Iterable[Decision], store_key: str) -> None:
    folder = rundir.decisions_folder()
    for decision in decisions:
        path = folder / f"{decision.id}.json"
        if not path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            document = {"format": 1, "store": store_key, "decision": decision_to_json(decision)}
            rundir.write_atomically(path, json.dumps(document, indent=1).encode())


def is_decision(file: PurePath) -> bool:
    return file.parent.name == rundir.DECISIONS and bool(re.fullmatch(r"[0-9a-f]{16}\.json", file.name))


def found_in(folder: Path, problems: list[str]) -> list[Decision]:
    """The decisions in a folder of them, for whichever store they were made."""
    return [decision for _, decision in _read(folder, problems)]


def made_for(store_key: str) -> list[Decision]:
    """A damaged file is for `store sync` to name."""
    return [decision for store, decision in _read(rundir.decisions_folder(), []) if store == store_key]


def _read(folder: Path, problems: list[str]) -> Iterator[tuple[str, Decision]]:
    for path in sorted(folder.glob("*.json")):
        try:
            document = json.loads(path.read_bytes())
            yield document["store"], decision_from_json(document["decision"])
        except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
            problems.append(f"{path}: a damaged decision ({error}). Copy it again, or remove it.")
