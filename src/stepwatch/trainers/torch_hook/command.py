"""Puts the hook on a job's path."""

from dataclasses import replace
from pathlib import Path

from stepwatch.trainers.start import Request, Start, importing_first

HOOK = Path(__file__).with_name("sitecustomize.py")


def with_hook(start: Start, request: Request) -> Start:
    folder = str(Path(request.script(HOOK)).parent)
    return replace(
        importing_first(folder, start),
        scripts=(*start.scripts, HOOK),
        facts={**start.facts, "instrument": "torch"},
    )
