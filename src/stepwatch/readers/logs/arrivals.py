"""When the lines of a launched job's log arrived, as `launchers/node.py` recorded it."""

import json
from pathlib import Path

import numpy as np

from stepwatch.model.steps import Floats

_NEWLINE, _RETURN = ord("\n"), ord("\r")


class Arrivals:
    """A piece is a line, or a draw of one: it ends at a newline or a carriage return."""

    def __init__(self, begun: Floats, times: Floats) -> None:
        """At each time, so many pieces had begun."""
        self._begun, self._times = begun, np.append(times, np.nan)

    def times_at(self, chunk: bytes, offsets: list[int], before: int) -> list[float]:
        """When the pieces at some offsets of a chunk began. So many pieces end `before` the chunk."""
        data = np.frombuffer(chunk, np.uint8)
        pieces = before + np.searchsorted(np.flatnonzero((data == _NEWLINE) | (data == _RETURN)), offsets)
        times: list[float] = self._times[np.searchsorted(self._begun, pieces, "right")].tolist()
        return times


def pieces_in(chunk: bytes) -> int:
    return chunk.count(b"\n") + chunk.count(b"\r")


def arrivals_of(log: Path) -> Arrivals | None:
    """Those of `logs/rankN.log` in a run directory, from `nodes/rankN.jsonl`. None for any other file."""
    if log.parent.name != "logs" or not log.name.startswith("rank"):
        return None
    try:
        lines = (log.parent.parent / "nodes" / f"{log.stem}.jsonl").read_bytes().splitlines()
        texts = [
            json.loads(line)["arrived"]
            for line in lines
            if line.startswith(b'{"arrived"') and line.endswith(b"}")
        ]
        begun, times = np.array(" ".join(texts).split(), float).reshape(-1, 2).T
    except (OSError, ValueError, TypeError):
        return None
    # A pod that was started again counts from 0, and nothing tells where in the log that is.
    return Arrivals(begun, times) if len(begun) and (np.diff(begun) >= 0).all() else None
