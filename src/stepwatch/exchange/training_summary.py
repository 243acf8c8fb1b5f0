"""The `training_summary.txt` of the ROCm JAX Llama workflow: log lines that end in a Python literal."""

import ast
import json
import math
import re
from collections.abc import Mapping
from datetime import datetime, timezone
from typing import Any

from stepwatch.errors import UserError
from stepwatch.model.run import Note
from stepwatch.readers.bytes.text import plain
from stepwatch.readers.logs.prefixes import TimestampReader

_LINE = re.compile(
    r"(?P<day>[IWEF]\d{4}) +(?P<clock>\d\d:\d\d:\d\d(?:\.\d+)?)"
    r".*?train step *(?P<step>\d{1,9}) *:(?P<payload>.*)",
    re.IGNORECASE,
)
_MAX_LINE = 100_000
_LOSSES = {"loss_text": "text/loss", "loss_token": "text/token_id/loss", "total_loss": "total_loss"}


def step_rows(path: str, text: str, now: datetime) -> tuple[list[dict[str, Any]], list[Note]]:
    """The rows of `perf_metrics_step`, and a note for each step line that cannot be read."""
    rows, notes = [], []
    for number, line in enumerate(
        plain(text.encode(errors="replace")).decode().replace("\xa0", " ").split("\n"), 1
    ):
        if "train step" not in line.lower():
            continue
        try:
            rows.append(_row(line, now))
        except (ValueError, SyntaxError, TypeError, OverflowError, RecursionError, MemoryError):
            shape = "I0219 22:41:07.123 ... train step N: {...}"
            notes.append(Note("bad-line", f"{path}:{number}: left out, as it is not `{shape}`."))
    if not rows:
        found = f" {notes[0].message}" if notes else " Check that the training ran."
        raise UserError(f"{path}: no `train step N: {{...}}` line to upload.{found}")
    return rows, notes


def _row(line: str, now: datetime) -> dict[str, Any]:
    match = _LINE.search(line) if len(line) <= _MAX_LINE else None
    payload = match and _literal(ast.parse(match["payload"].strip(), mode="eval").body)
    if not match or not isinstance(payload, dict):
        raise ValueError(line)
    base = next((key.partition("/")[0] for key in payload if "/ar_softmax_cross_entropy/" in key), "")
    base += "/ar_softmax_cross_entropy"
    accuracy = payload.get(f"{base}/text/token_id/accuracy")
    return {
        "ts": _timestamp(f"{match['day']} {match['clock']}", now),
        "step": int(match["step"]),
        **{column: _figure(payload, f"{base}/{key}") for column, key in _LOSSES.items()},
        "accuracy_top_1": _figure(accuracy if isinstance(accuracy, dict) else {}, "top_1", 0.0),
        "learning_rate": _figure(payload, "learning_rate", 0.0),
        "raw_json": json.dumps(payload, allow_nan=False),
    }


def _literal(node: ast.expr | None) -> Any:
    """As `ast.literal_eval`, but `nan` and `inf` are None: a step that diverged is the one to keep."""
    if isinstance(node, ast.Dict):
        return {str(_literal(key)): _literal(item) for key, item in zip(node.keys, node.values, strict=True)}
    if isinstance(node, ast.List | ast.Tuple):
        return [_literal(item) for item in node.elts]
    if node is None or ast.unparse(node).lstrip("-").lower() in ("nan", "inf"):
        return None
    value = ast.literal_eval(node)
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _figure(payload: Mapping[str, Any], key: str, absent: float | None = None) -> float | None:
    value = payload.get(key, absent)
    return None if value is None else float(value)


def _timestamp(line: str, now: datetime) -> datetime:
    """To the millisecond, and with no zone, as the table has it."""
    seconds = TimestampReader(now.timestamp()).read(line)
    if seconds is None:
        raise ValueError(line)
    moment = datetime.fromtimestamp(seconds, timezone.utc)
    return moment.replace(microsecond=moment.microsecond // 1000 * 1000, tzinfo=None)
