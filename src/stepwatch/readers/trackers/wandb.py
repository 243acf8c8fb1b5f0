"""The `.wandb` file that Weights & Biases writes for each run, online or offline.

Its package has the messages, and no longer a reader of the file around them, which is a LevelDB log.
"""

import json
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from stepwatch.model.run import Note
from stepwatch.readers.tensorboard.events import Events
from stepwatch.readers.trackers.tracked import add_settings, add_value, summed

MAGIC = b":W&B"
_BLOCK, _HEADER = 32768, struct.Struct("<IHB")
_WHOLE, _FIRST, _LAST = 1, 2, 4
_LARGEST_RECORD = 64 << 20
_COUNTERS = (
    *("trainer/global_step", "train/global_step", "global_step"),
    *("train/step", "step", "iteration", "iter"),
)
"""What trainers call their step. W&B's own `_step` counts calls of `log`, unless each call states it."""

_Row = dict[str, float]


def read_run(file: str, blocks: Iterable[bytes]) -> Events:
    """All that can be read of a file. Records that are cut or fail their checksum end it, with a note."""
    from google.protobuf.message import DecodeError
    from wandb.proto.wandb_internal_pb2 import Record

    events = Events(tool="wandb", state="running")
    rows: list[_Row] = []
    run_id, steps_stated = "", False
    try:
        for data in _records(blocks):
            record = Record.FromString(data)
            match record.WhichOneof("record_type"):
                case "history":
                    rows.append(_numbers(_values(record.history.item)))
                case "run":
                    run_id, events.began = record.run.run_id, record.run.start_time.seconds or events.began
                    add_settings(events, _values(record.run.config.update))
                case "config":
                    add_settings(events, _values(record.config.update))
                case "telemetry":
                    steps_stated |= getattr(record.telemetry.feature, "set_step_log", False)
                case "exit":
                    events.state = "failed" if record.exit.exit_code else "finished"
    except (DecodeError, EOFError):
        events.notes.append(
            Note("damaged-file", f"{file}: cut short or damaged, and read as far as it goes.")
        )
    events.texts = {key: value for key, value in events.texts.items() if not key.startswith("_wandb")}
    _add_history(events, rows, steps_stated)
    return summed(events, run_id)


def _add_history(events: Events, rows: list[_Row], steps_stated: bool) -> None:
    counter = next(
        (name for name in _COUNTERS if len({row[name] for row in rows if name in row}) > 1), "_step"
    )
    consecutive = all(row.get("_step") == number for number, row in enumerate(rows))
    events.numbered = counter != "_step" or steps_stated or not consecutive
    step = 0.0
    for row in rows:
        step = row.get(counter, step)
        for name, value in row.items():
            if name[:1] != "_" and name != counter:
                add_value(events, name, step, row.get("_timestamp", 0), value)


def _values(items: Iterable[Any]) -> dict[str, object]:
    values = {}
    for item in items:
        with suppress(ValueError, RecursionError):
            values[item.key or ".".join(item.nested_key)] = json.loads(item.value_json)
    return values


def _numbers(values: dict[str, object]) -> _Row:
    """W&B writes a NaN bare, or in some versions as text."""
    found = {}
    for name, value in values.items():
        if isinstance(value, int | float) or value in ("NaN", "Infinity", "-Infinity"):
            with suppress(OverflowError):
                found[name] = float(value)
    return found


def _records(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """A record may be split over several blocks, whose last few bytes are padding. Raises EOFError at damage."""
    record = bytearray()
    for number, block in enumerate(_in_blocks(blocks)):
        at = 0 if number else _HEADER.size
        while at + _HEADER.size <= len(block):
            checksum, length, kind = _HEADER.unpack_from(block, at)
            part = block[at + _HEADER.size : at + _HEADER.size + length]
            at += _HEADER.size + length
            if not (kind or length):
                break
            if zlib.crc32(part, zlib.crc32(bytes([kind]))) != checksum or len(record) > _LARGEST_RECORD:
                raise EOFError
            if kind in (_WHOLE, _FIRST):
                record.clear()
            record += part
            if kind in (_WHOLE, _LAST):
                yield bytes(record)


def _in_blocks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for piece in pieces:
        rest += piece
        whole = len(rest) - len(rest) % _BLOCK
        yield from (rest[at : at + _BLOCK] for at in range(0, whole, _BLOCK))
        rest = rest[whole:]
    if rest:
        yield rest
