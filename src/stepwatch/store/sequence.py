"""Reads a series' runs in turn. They have some 900 suspects each, of which a dozen change from night to night."""

import json
import zlib
from collections.abc import Iterable, Iterator
from itertools import compress
from operator import ne

import msgspec
import sqlalchemy as sa

from stepwatch.model.run import RunInfo
from stepwatch.model.wire import run_from_json
from stepwatch.store import schema
from stepwatch.store.store import Store, batches

Changes = dict[str, str | None]
"""The suspects that are new or have changed, and None for those that have gone."""

_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_BETWEEN_PAIRS = b'","'


def runs_in_turn(store: Store, ids: Iterable[str]) -> Iterator[tuple[RunInfo, Changes]]:
    """Each without its suspects, and how those differ from the run before. That is three times quicker than `infos`."""
    suspects = _Suspects()
    for batch in batches(ids):
        documents = dict(store.query(sa.select(schema.documents).where(schema.documents.c.run.in_(batch))))
        for run_id in filter(documents.__contains__, batch):
            try:
                fields = _FIELDS.decode(zlib.decompress(documents[run_id], 16 + zlib.MAX_WBITS))
                changes = suspects.advance(bytes(fields["suspects"]))
                fields["suspects"] = msgspec.Raw(b"{}")
                run = run_from_json(json.loads(msgspec.json.encode(fields)))
            except (zlib.error, KeyError, TypeError, ValueError):
                [run] = store.infos(
                    [run_id]
                )  # names what is damaged, or reads the odd text that msgspec does not
                changes = suspects.advance(json.dumps(run.suspects).encode())
            yield run, changes


class _Suspects:
    """Compares the text of two JSON objects pair by pair, and parses only the pairs that differ."""

    def __init__(self) -> None:
        self._pairs: list[bytes] = []
        self._values: dict[str, str] = {}

    def advance(self, text: bytes) -> Changes:
        pairs = text[2:-2].split(_BETWEEN_PAIRS)
        changed = self._changed_values(pairs) if len(pairs) == len(self._pairs) else None
        self._pairs = pairs
        if changed is not None:
            self._values |= changed
            return dict(changed)
        before, self._values = self._values, json.loads(text)
        changes: Changes = dict.fromkeys(before.keys() - self._values.keys())
        return changes | {key: value for key, value in self._values.items() if before.get(key) != value}

    def _changed_values(self, pairs: list[bytes]) -> dict[str, str] | None:
        """None where the keys differ too, or where a value that ends in a comma was cut in two."""
        places = list(compress(range(len(pairs)), map(ne, pairs, self._pairs)))
        if not places:
            return {}
        try:
            old, new = (_parsed(side[place] for place in places) for side in (self._pairs, pairs))
        except ValueError:
            return None
        return (
            new
            if list(old) == list(new) and len(new) == len(places) and new.keys() <= self._values.keys()
            else None
        )


def _parsed(pairs: Iterable[bytes]) -> dict[str, str]:
    values: dict[str, str] = json.loads(b'{"%s"}' % _BETWEEN_PAIRS.join(pairs))
    return values
