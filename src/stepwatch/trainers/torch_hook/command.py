"""Puts the hook on a job's path."""

from dataclasses import replace
from pathlib import Path

from stepwatch.trainers.start import Request, Start

HOOK = Path(__file__).with_name("sitecustomize.py")
_ON_THE_PATH = 'export PYTHONPATH="$0${PYTHONPATH:+:$PYTHONPATH}" && exec "$@"'
"""A shell adds it where the job runs, since an image or its setup may have a PYTHONPATH of its own."""


def with_hook(start: Start, request: Request) -> Start:
    folder = str(Path(request.script(HOOK)).parent)
    return replace(
        start,
        argv=("sh", "-c", _ON_THE_PATH, folder, *start.argv),
        scripts=(*start.scripts, HOOK),
        facts={**start.facts, "instrument": "torch"},
    )
