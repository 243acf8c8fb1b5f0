"""The device-hours of runs that were stored before that was a metric."""

import json
from contextlib import suppress

import sqlalchemy as sa

from stepwatch.model.facts import device_hours
from stepwatch.model.metrics import DEVICE_HOURS
from stepwatch.store import rows, schema

_AT_ONCE = 1000


def fill_device_hours(connection: sa.Connection) -> None:
    """From each run's facts. A damaged run must not stop an upgrade."""
    documents, metrics = schema.documents.c, schema.metrics.c
    told = sa.exists().where(metrics.run == documents.run, metrics.name == DEVICE_HOURS)
    untold, last = sa.select(documents.run, documents.data).where(~told).order_by(documents.run), ""
    while found := connection.execute(untold.where(documents.run > last).limit(_AT_ONCE)).all():
        new = []
        for last, data in found:
            with suppress(ValueError, KeyError, TypeError, AttributeError):
                if hours := device_hours(json.loads(rows.document_text(data))["facts"]):
                    new.append({"run": last, "name": DEVICE_HOURS, "value": hours})
        if new:
            rows.insert(connection, schema.metrics, new)
