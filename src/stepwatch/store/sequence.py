"""Reads a series' runs in turn. They have some 900 suspects each, of which a dozen change from night to night."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import msgspec
import sqlalchemy as sa

from stepwatch.model.facts import changes_between
from stepwatch.model.masked import run_masker
from stepwatch.model.run import RunInfo
from stepwatch.model.wire import run_and_suspects
from stepwatch.store import schema
from stepwatch.store.rows import document_text
from stepwatch.store.store import Store, batches

Changes = dict[str, str | None]
"""The suspects that are new or have changed, and None for those that have gone."""

_MOST_BLANKS = 32
"""The decoder tries each of them against every key."""
_NEVER_IN_JSON = b"\0"
_SUSPECTS = b'"suspects":'


def runs_in_turn(store: Store, ids: Iterable[str]) -> list[tuple[RunInfo, Changes]]:
    """Each without its suspects, and how those differ from the run before. Only what differs is masked.

    Each stage takes all runs before the next begins, which keeps its code in the processor's cache.
    """
    mask, read = run_masker(), list(_unmasked(store, ids))
    runs = [mask(run) for run, _ in read]
    shown, masked = set[str](), list[Changes]()
    for _, changes in read:
        told = mask.new_suspects({key: value for key, value in changes.items() if value is not None})
        gone = shown & (changes.keys() - told.keys())
        shown -= gone
        shown.update(told)
        masked.append({**dict.fromkeys(sorted(gone)), **told})
    return list(zip(runs, masked, strict=True))


def _unmasked(store: Store, ids: Iterable[str]) -> Iterator[tuple[RunInfo, Changes]]:
    reader = _Reader()
    for batch in batches(ids):
        documents = dict(store.query(sa.select(schema.documents).where(schema.documents.c.run.in_(batch))))
        for run_id in filter(documents.__contains__, batch):
            try:
                yield reader.read(document_text(documents[run_id]))
            except ValueError:
                # This names what is damaged, or reads the odd text that msgspec does not.
                [whole] = store.infos([run_id])
                yield replace(whole, suspects={}), reader.take(whole.suspects)


class _Reader:
    """Decodes only the suspects that have changed before, as long as the others stay as they were."""

    def __init__(self) -> None:
        self._known: dict[str, str] = {}
        self._form: _Form | None = None

    def read(self, text: bytes) -> tuple[RunInfo, Changes]:
        before, blanks = self._known, self._form.blanks if self._form else frozenset()
        run, values = run_and_suspects(text, blanks)
        if self._form and self._form.fits(text, values):
            changes: Changes = {key: value for key, value in values.items() if value != before[key]}
            self._known |= values
            return run, changes
        run, suspects = run_and_suspects(text)
        changes = self.take(suspects)
        changing = [key for key in (*changes, *blanks) if key in before and key in suspects]
        self._form = _Form(suspects, frozenset(changing[:_MOST_BLANKS]))
        return run, changes

    def take(self, suspects: Mapping[str, str]) -> Changes:
        """Those of a run that was decoded whole."""
        changes = changes_between(self._known, suspects)
        self._known, self._form = dict(suspects), None
        return changes


class _Form:
    """Some suspects as a document has them, with blanks for the values of some keys."""

    def __init__(self, suspects: dict[str, str], blanks: frozenset[str]) -> None:
        self.blanks = blanks
        blanked = msgspec.json.encode(suspects | dict.fromkeys(blanks, msgspec.Raw(_NEVER_IN_JSON)))
        self._text = _SUSPECTS + blanked.replace(b"%", b"%%").replace(_NEVER_IN_JSON, b"%b")

    def fits(self, document: bytes, values: Mapping[str, str]) -> bool:
        """Whether the form, filled in with some values, is the document's suspects byte for byte, and no fact's."""
        if len(values) < len(self.blanks):
            return False
        filled = self._text % tuple(map(msgspec.json.encode, values.values()))
        place = document.find(_SUSPECTS)
        return document.startswith(filled, place) and _SUSPECTS not in document[place + len(filled) :]
