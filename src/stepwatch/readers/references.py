"""The figures that vendors have published, from `references.json`."""

import json
from functools import cache
from pathlib import Path

from stepwatch.model.reference import Reference


@cache
def published_references() -> tuple[Reference, ...]:
    """Each row of a source has the source's setup under its own."""
    return tuple(
        Reference(
            setup={key: str(value) for key, value in (source["setup"] | row["setup"]).items()},
            figures=row["figures"],
            source=source["source"],
            measured_with=source["measured_with"],
            parameters=row["parameters"],
        )
        for source in json.loads(Path(__file__).with_suffix(".json").read_bytes())
        for row in source["rows"]
    )
