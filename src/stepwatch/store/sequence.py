"""Reads a series' runs in turn. They have some 900 suspects each, of which a dozen change from night to night."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import pydantic_core
import sqlalchemy as sa

from stepwatch.model.facts import changes_between
from stepwatch.model.masked import run_masker
from stepwatch.model.run import RunInfo
from stepwatch.model.wire import run_from_json
from stepwatch.store import schema
from stepwatch.store.rows import document_text
from stepwatch.store.store import Store, batches

Changes = dict[str, str | None]
"""The suspects that are new or have changed, and None for those that have gone."""


def runs_in_turn(store: Store, ids: Iterable[str]) -> Iterator[tuple[RunInfo, Changes]]:
    """Each without its suspects, and how those differ from the run before. Only what differs is masked."""
    mask, shown = run_masker(), set[str]()
    before: Mapping[str, str] = {}
    for run, suspects in _unmasked(store, ids):
        changes = changes_between(before, suspects)
        told = mask.new_suspects({key: value for key, value in changes.items() if value is not None})
        gone = shown & (changes.keys() - told.keys())
        shown -= gone
        shown.update(told)
        before = suspects
        yield mask(run), {**dict.fromkeys(gone), **told}


def _unmasked(store: Store, ids: Iterable[str]) -> Iterator[tuple[RunInfo, Mapping[str, str]]]:
    """Each run, and apart from it its suspects."""
    for batch in batches(ids):
        documents = dict(store.query(sa.select(schema.documents).where(schema.documents.c.run.in_(batch))))
        for run_id in filter(documents.__contains__, batch):
            try:
                # This decoder reuses the strings that it has made, so equal settings are quick to compare.
                fields = pydantic_core.from_json(document_text(documents[run_id]))
                suspects, run = fields["suspects"], run_from_json(fields | {"suspects": {}})
            except (KeyError, TypeError, ValueError):
                # This names what is damaged, or reads the odd text that the decoder does not.
                [whole] = store.infos([run_id])
                suspects, run = whole.suspects, replace(whole, suspects={})
            yield run, suspects
