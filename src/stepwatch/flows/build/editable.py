"""Which folders of a checkout a Python imports from wherever it starts, as after `pip install --editable`."""

import json
from functools import cache
from pathlib import Path

from stepwatch.errors import ServiceError
from stepwatch.services.programs import call

_ASK = """
import importlib.metadata, importlib.util, json, os, sys
del sys.path[0]
folders = list(sys.path)
for package in importlib.metadata.distributions():
    if '"editable"' in (package.read_text("direct_url.json") or ""):
        for spec in filter(None, map(importlib.util.find_spec, (package.read_text("top_level.txt") or "").split())):
            folders += map(os.path.dirname, spec.submodule_search_locations or [spec.origin])
print(json.dumps([os.path.realpath(each) for each in [sys.prefix, *folders] if os.path.isabs(each)]))
"""
"""An editable install is either a folder on the path, or a finder of its top-level names."""


@cache
def imported_from(checkout: Path, python: str) -> tuple[Path, ...]:
    """Relative to the checkout. Empty for a Python that does not start here, as on a cluster's nodes."""
    try:
        answer = call([python, "-c", _ASK]).strip().rpartition("\n")[2]
        environment, *folders = map(Path, json.loads(answer))
    except (ServiceError, ValueError):
        return ()
    own = [each for each in folders if each.is_relative_to(checkout)]
    if environment.is_relative_to(checkout):
        own = [each for each in own if not each.is_relative_to(environment)]
    return tuple(dict.fromkeys(each.relative_to(checkout) for each in own))
