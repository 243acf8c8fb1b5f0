"""Reads a series' runs in turn. They have some 900 suspects each, of which a dozen change from night to night."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence

import msgspec
import sqlalchemy as sa

from stepwatch.model.masked import run_masker
from stepwatch.model.run import RunInfo
from stepwatch.model.wire import run_from_json
from stepwatch.store import schema
from stepwatch.store.rows import document_text
from stepwatch.store.store import Store, batches

Changes = dict[str, str | None]
"""The suspects that are new or have changed, and None for those that have gone."""

_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_STRING = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"')
_PLAIN_KEY = re.compile(r"[\w.-]+", re.ASCII)
_MOST_CHANGING = 100


def runs_in_turn(store: Store, ids: Iterable[str]) -> Iterator[tuple[RunInfo, Changes]]:
    """Each without its suspects, and how those differ from the run before. It is far quicker than `infos`."""
    suspects, mask = _Suspects(), run_masker()
    shown: set[str] = set()
    for batch in batches(ids):
        documents = dict(store.query(sa.select(schema.documents).where(schema.documents.c.run.in_(batch))))
        for run_id in filter(documents.__contains__, batch):
            try:
                fields = _FIELDS.decode(document_text(documents[run_id]))
                changes = suspects.advance(bytes(fields["suspects"]))
                fields["suspects"] = msgspec.Raw(b"{}")
                run = run_from_json(msgspec.json.decode(msgspec.json.encode(fields)))
            except (KeyError, TypeError, ValueError):
                # This names what is damaged, or reads the odd text that msgspec does not.
                [run] = store.infos([run_id])
                changes = suspects.advance(json.dumps(run.suspects).encode())
            told = mask.suspects({key: value for key, value in changes.items() if value is not None})
            gone = {key: None for key in changes.keys() - told.keys() if key in shown}
            shown.update(told)
            shown.difference_update(gone)
            yield mask(run), {**gone, **told}


class _Suspects:
    """Keeps the text around the values that have changed before. While that recurs, only those values are read."""

    def __init__(self) -> None:
        self._values: dict[str, str] = {}
        self._changing: list[str] = []
        self._around: list[bytes] = []
        """The text before, between and after the values of `_changing`. Empty where it could not be cut."""

    def advance(self, text: bytes) -> Changes:
        if (values := self._changing_values(text)) is not None:
            changed = {key: value for key, value in values.items() if value != self._values[key]}
            self._values |= changed
            return dict(changed)
        before, self._values = self._values, json.loads(text)
        changed = {key: value for key, value in self._values.items() if before.get(key) != value}
        changing = {*self._changing, *(changed.keys() & before.keys())}
        self._changing = [key for key in self._values if key in changing][:_MOST_CHANGING]
        self._around = _cut_around(self._changing, text)
        return {**dict.fromkeys(before.keys() - self._values.keys()), **changed}

    def _changing_values(self, text: bytes) -> dict[str, str] | None:
        """None where anything else differs too."""
        if not (self._around and text.startswith(self._around[0])):
            return None
        values, place = {}, len(self._around[0])
        for key, following in zip(self._changing, self._around[1:], strict=True):
            value = _STRING.match(text, place)
            if not (value and text.startswith(following, value.end())):
                return None
            values[key], place = msgspec.json.decode(value[0]), value.end() + len(following)
        return values


def _cut_around(keys: Sequence[str], text: bytes) -> list[bytes]:
    """The pieces of a JSON object that lie around the values of some keys, which are in its order."""
    pieces, place = [], 0
    for key in keys:
        name = f'"{key}":'.encode(errors="replace")
        is_unmistakable = _PLAIN_KEY.fullmatch(key) and text.count(name) == 1
        value = is_unmistakable and _STRING.match(text, text.find(name) + len(name))
        if not value:
            return []
        pieces.append(text[place : value.start()])
        place = value.end()
    return [*pieces, text[place:]]
