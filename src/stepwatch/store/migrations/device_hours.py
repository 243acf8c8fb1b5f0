"""The device-hours of runs that were stored before format 3, when that was no metric."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from stepwatch.model.facts import device_hours
from stepwatch.model.metrics import DEVICE_HOURS
from stepwatch.store import rows, schema

_AT_ONCE = 1000


@dataclass
class _Document:
    """Only this part is decoded, in a tenth of the time that a run with all its settings takes."""

    facts: dict[str, Any]


def fill_device_hours(connection: sa.Connection) -> None:
    """From each run's facts. A damaged run must not stop an upgrade."""
    import msgspec  # only an upgrade needs it

    documents, metrics = schema.documents.c, schema.metrics.c
    told = sa.exists().where(metrics.run == documents.run, metrics.name == DEVICE_HOURS)
    untold, last = sa.select(documents.run, documents.data).where(~told).order_by(documents.run), ""
    while found := connection.execute(untold.where(documents.run > last).limit(_AT_ONCE)).all():
        new = []
        for last, data in found:
            with suppress(ValueError):
                if hours := device_hours(msgspec.json.decode(rows.document_text(data), type=_Document).facts):
                    new.append({"run": last, "name": DEVICE_HOURS, "value": hours})
        if new:
            rows.insert(connection, schema.metrics, new)
