"""Runs and steps as they are printed and kept. Run directories and the store hold the same two documents."""

import gzip
import io
import json
import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, is_dataclass, replace
from datetime import datetime
from functools import lru_cache
from typing import Any, Generic, Literal, TypedDict, TypeVar

import numpy as np

from stepwatch.model.run import (
    Context,
    Control,
    Diagnosis,
    Facts,
    Note,
    Outcome,
    Outlier,
    RunInfo,
    StepTime,
    Summary,
)
from stepwatch.model.steps import Event, Floats, Steps

T = TypeVar("T")
_Number = float | Literal["inf", "-inf"] | None

JSON_FORMAT = 1
"""The version of what `--json` prints. Keys may be added within a version, never changed."""
MAX_RATIO, FREE_BYTES = 500, 256 << 20
"""Past its first 256 MiB, a file may unpack to 500 times its size. Logs reach about 100."""
GZIP = 16
"""Added to zlib's window size, it asks for gzip's header."""
_GZIP_RATIO = 1032
"""The most that its format allows: 258 bytes for two bits."""


@dataclass(kw_only=True)
class _StepNumbers:
    count: int
    first: int | None
    last: int | None
    warmup: tuple[int, ...]
    profiled: tuple[int, ...]
    outliers: tuple[int, ...]


@dataclass(kw_only=True)
class _RunDocument(Generic[T]):
    """The one schema of a run as JSON. It is written from this, and checked against it when it is read."""

    id: str
    name: str
    suite: str | None
    time: str
    trainer: str | None
    outcome: Outcome
    labels: dict[str, str]
    rule: str
    steps: _StepNumbers
    outliers: tuple[Outlier, ...]
    step_time: StepTime | None
    metrics: dict[str, float | None]
    facts: dict[str, Any]
    diagnosis: Diagnosis | None
    warnings: tuple[Note, ...]
    context: Context
    trial: str | None
    command: str | None
    sources: tuple[str, ...]
    suspects: T
    control: Control = field(default_factory=Control)


_WholeDocument = _RunDocument[dict[str, str]]


@dataclass(frozen=True)
class _StepsDocument:
    number: list[int]
    seconds: list[_Number]
    weight: list[int]
    attempt: list[int]
    columns: dict[str, list[_Number]]
    events: list[tuple[int, Event]]
    unsettled: int


_SHARED = (
    "id",
    "name",
    "suite",
    "trainer",
    "outcome",
    "diagnosis",
    "warnings",
    "context",
    "trial",
    "command",
    "sources",
)
"""The fields that a run and its document have alike."""
_NO_CONTROL = Control()
_CONTROL_IN_FACTS = ("checks", "secrets", "failed_build")
"""Format 1 kept these among the facts, and format 2 a copy."""


def run_to_json(run: RunInfo) -> dict[str, Any]:
    """A run as `--json` prints it."""
    fields = vars(_document(run))
    return {name: value if isinstance(value, dict) else _plain(value) for name, value in fields.items()}


def run_to_bytes(run: RunInfo) -> bytes:
    """`run_to_json` as one line of JSON, several times quicker. A `control` that says nothing is left out."""
    import msgspec

    fields = vars(_document(run))
    if run.control == _NO_CONTROL:
        del fields["control"]
    try:
        return msgspec.json.encode(fields)
    except (UnicodeEncodeError, TypeError):  # half a character, as in a file's name; or a number of NumPy's
        return json.dumps(run_to_json(run), separators=(",", ":"), allow_nan=False).encode()


def _document(run: RunInfo) -> _WholeDocument:
    summary = run.summary
    return _RunDocument(
        id=run.id,
        name=run.name,
        suite=run.suite,
        time=run.time.isoformat(),
        trainer=run.trainer,
        outcome=run.outcome,
        labels=dict(run.labels),
        rule=summary.rule,
        steps=_StepNumbers(
            count=summary.count,
            first=summary.first,
            last=summary.last,
            warmup=summary.warmup,
            profiled=summary.profiled,
            outliers=tuple(outlier.step for outlier in summary.outliers),
        ),
        outliers=summary.outliers,
        step_time=summary.step_time,
        metrics=dict(summary.metrics),
        facts=dict(run.facts),
        diagnosis=run.diagnosis,
        warnings=run.warnings,
        context=run.context,
        trial=run.trial,
        command=run.command,
        sources=run.sources,
        suspects=dict(run.suspects),
        control=run.control,
    )


def run_from_json(data: object) -> RunInfo:
    """The inverse of `run_to_json`. A damaged document raises ValueError, which says where."""
    document = _checked(data, _WholeDocument)
    return _run(document, document.suspects)


def run_and_suspects(text: bytes, keys: frozenset[str] | None = None) -> tuple[RunInfo, dict[str, str]]:
    """The inverse of `run_to_bytes`, with the suspects apart. Given some keys, it passes over all others."""
    document = _decoder(keys)(text)
    return _run(document, {}), document.suspects


@lru_cache
def _decoder(keys: frozenset[str] | None) -> Callable[[bytes], _WholeDocument]:
    import msgspec

    if keys is None:
        return msgspec.json.Decoder(_WholeDocument).decode
    some = TypedDict("some", dict.fromkeys(keys, str), total=False)  # type: ignore[misc]
    return msgspec.json.Decoder(_RunDocument[some]).decode  # type: ignore[return-value]


def _run(document: _WholeDocument, suspects: dict[str, str]) -> RunInfo:
    time, steps = datetime.fromisoformat(document.time), document.steps
    if time.tzinfo is None:
        raise ValueError("its time has no zone")
    summary = Summary(
        rule=document.rule,
        count=steps.count,
        first=steps.first,
        last=steps.last,
        warmup=steps.warmup,
        profiled=steps.profiled,
        outliers=document.outliers,
        step_time=document.step_time,
        metrics=document.metrics,
    )
    facts, control = split_control(document.facts, document.control)
    return RunInfo(
        **{name: getattr(document, name) for name in _SHARED},
        time=time,
        labels=document.labels,
        summary=summary,
        facts=facts,
        suspects=suspects,
        control=control,
    )


def split_control(facts: Facts, control: Control) -> tuple[Facts, Control]:
    """Move what format 1 kept among the facts to its own fields."""
    moved = {name: facts[name] for name in _CONTROL_IN_FACTS if name in facts}
    if not moved:
        return facts, control
    try:
        found = _checked(moved, Control)
    except ValueError:  # a trainer's own fact of such a name
        return facts, control
    rest = {name: value for name, value in facts.items() if name not in moved}
    return rest, replace(control, **{name: getattr(found, name) for name in moved})


def _checked(data: object, schema: type[T]) -> T:
    import msgspec  # only reading needs it, and `analyze` starts quicker without

    return msgspec.convert(data, schema)


def _decoded(text: bytes, schema: type[T]) -> T:
    import msgspec

    try:
        return msgspec.json.decode(text, type=schema)
    except ValueError:  # damaged, or with half a character in a name, which only `json` reads
        return _checked(json.loads(text), schema)


def _plain(value: Any) -> Any:
    """Dataclasses and tuples as the dictionaries and lists of JSON."""
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    if is_dataclass(value):
        value = vars(value)
    return {key: _plain(item) for key, item in value.items()} if isinstance(value, dict) else value


def steps_to_json(steps: Steps) -> dict[str, Any]:
    """Steps by column. What was not logged is null, and infinity is the text `inf`."""
    return {
        "number": steps.number.tolist(),
        "seconds": _strict(steps.seconds),
        "weight": steps.weight.tolist(),
        "attempt": steps.attempt.tolist(),
        "columns": {name: _strict(values) for name, values in steps.columns.items()},
        "events": sorted(steps.events.items()),
        "unsettled": steps.unsettled,
    }


def steps_to_bytes(steps: Steps) -> bytes:
    """Gzipped `steps_to_json`. The same steps always give the same bytes."""
    text = json.dumps(steps_to_json(steps), separators=(",", ":"), allow_nan=False)
    return gzip.compress(text.encode(), compresslevel=3, mtime=0)


def steps_from_bytes(packed: bytes) -> Steps:
    """The inverse of `steps_to_bytes`."""
    most = FREE_BYTES + MAX_RATIO * len(packed)
    if _GZIP_RATIO * len(packed) >= most:  # others cannot reach it, and are unpacked only once
        with gzip.open(io.BytesIO(packed)) as file:
            if file.seek(most) == most:
                raise ValueError(f"the steps unpack to over {MAX_RATIO} times their size")
    data = _decoded(zlib.decompress(packed, GZIP + zlib.MAX_WBITS), _StepsDocument)
    steps = Steps(
        np.array(data.number, np.int64),
        np.array(data.seconds, np.float64),
        np.array(data.weight, np.int64),
        np.array(data.attempt, np.int64),
        {name: np.array(values, np.float64) for name, values in data.columns.items()},
        dict(data.events),
        data.unsettled,
    )
    columns = (steps.number, steps.seconds, steps.weight, steps.attempt, *steps.columns.values())
    if any(column.shape != (len(steps),) for column in columns):
        raise ValueError("the steps' columns differ in length")
    return steps


def _strict(values: Floats) -> list[float | str | None]:
    return [x if math.isfinite(x) else None if math.isnan(x) else str(x) for x in values.tolist()]
