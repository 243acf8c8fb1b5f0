"""Find a suite file and read it strictly."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from stepwatch.errors import UserError, did_you_mean
from stepwatch.model.metrics import metrics_with
from stepwatch.model.policy import Limit
from stepwatch.readers.documents.yaml_document import Document, Place, read_document
from stepwatch.suite import FILE_NAMES, find_suite
from stepwatch.suite.checks import Checks
from stepwatch.suite.metrics import OwnMetrics, declared_metrics
from stepwatch.suite.references import references_in
from stepwatch.suite.schema import Defaults, Suite

_EXPECTED = {
    "string_type": "one value",
    "dict_type": "keys with values",
    "model_type": "keys with values",
    "list_type": "a list",
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "bool_parsing": "true or false",
    "too_short": "at least one value",
}


def load_suite(path: Path | None = None) -> Suite:
    """The suite in a file, or in a folder: by default the current one."""
    if path is None or path.is_dir():
        folder = path or Path()
        path = find_suite(folder)
        if path is None:
            raise UserError(
                f"no {FILE_NAMES[0]} in {folder.absolute()}. Name one, or write one with `stepwatch init`."
            )
    return suite_of(read_document(path, "`stepwatch init` writes a suite to start from."))


def suite_of(document: Document) -> Suite:
    """Check a parsed file against the schema."""
    if not isinstance(document.data, dict):
        raise document.error((), "a suite has the keys `name` and `benchmarks`. `stepwatch init` writes one.")
    try:
        suite = Suite.model_validate(document.data)
    except ValidationError as error:
        # A misspelt key is also a missing one, and the spelling is what to mend.
        first = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
        raise _explain(first, document) from None
    suite._document = document
    seen: dict[str, int] = {}
    for i, benchmark in enumerate(suite.benchmarks):
        if seen.setdefault(benchmark.name, i) != i:
            line = document.lines["benchmarks", seen[benchmark.name]]
            raise document.error(
                ("benchmarks", i),
                f"the benchmark on line {line} is also named {benchmark.name!r}. Rename one.",
            )
    _check_earlier_names(suite)
    _check_limits(suite)
    _check_references(suite)
    return suite


def _check_earlier_names(suite: Suite) -> None:
    """A history can continue under one name only."""
    taken = {benchmark.name: benchmark.name for benchmark in suite.benchmarks}
    for i, benchmark in enumerate(suite.benchmarks):
        for name in benchmark.was:
            if taken.setdefault(name, benchmark.name) != benchmark.name:
                message = (
                    f"was: the runs of {name!r} already belong to {taken[name]!r}. Remove one of the two."
                )
                raise suite.document.error(("benchmarks", i, "was"), message)


def _check_limits(suite: Suite) -> None:
    """A benchmark can limit its own metrics, and the suite those of any benchmark."""
    shared = suite.defaults.metrics
    every = shared | {name: own for benchmark in suite.benchmarks for name, own in benchmark.metrics.items()}
    holders: list[tuple[Place, Defaults, OwnMetrics]] = [(("defaults",), suite.defaults, every)]
    layers: list[tuple[Place, Checks | None, OwnMetrics]] = [((), suite.checks, every)]
    for i, benchmark in enumerate(suite.benchmarks):
        holders.append((("benchmarks", i), benchmark, shared | benchmark.metrics))
        layers.append((("benchmarks", i), benchmark.checks, shared | benchmark.metrics))
    for place, holder, own in holders:
        layers += [
            ((*place, "accelerators", name), part.checks, own) for name, part in holder.accelerators.items()
        ]
    for place, checks, own in layers:
        for position, text in enumerate(checks.limits if checks else ()):
            try:
                Limit.parse(text, metrics_with(declared_metrics(own)))
            except ValueError as error:
                place = (*place, "checks", "limits", position)
                raise suite.document.error(place, _sentence(f"limits: {error}")) from None


def _check_references(suite: Suite) -> None:
    for i, benchmark in enumerate(suite.benchmarks):
        for accelerator, entries in benchmark.reference.items():
            metrics = metrics_with(declared_metrics(suite.defaults.metrics | benchmark.metrics))
            try:
                list(references_in({accelerator: entries}, metrics, suite.name))
            except ValueError as error:
                place = ("benchmarks", i, "reference", accelerator)
                raise suite.document.error(place, _sentence(f"reference: {error}")) from None


def _sentence(text: str) -> str:
    return text if text.endswith((".", "?")) else f"{text}."


def complaint(error: ErrorDetails) -> str:
    """What is wrong with a value, in the words of a suite's author."""
    if error["type"] in _EXPECTED:
        found: object = error["input"]
        kinds: dict[type, str] = {list: "a list", dict: "keys with values"}
        kind = kinds.get(type(found), repr(found)) if found else "nothing"
        return f"expected {_EXPECTED[error['type']]}, found {kind}."
    return _sentence(error["msg"].removeprefix("Value error, ").replace("Input should be", "expected"))


def _explain(error: ErrorDetails, document: Document) -> UserError:
    place: Place = error["loc"]
    if error["type"] == "extra_forbidden":
        key, known = str(place[-1]), _keys_at(place[:-1])
        hint = did_you_mean(key.lower(), known) or f" The keys here are {', '.join(sorted(known))}."
        return document.error(place, f"unknown key {key!r}.{hint}")
    if error["type"] == "missing":
        return document.error(place, f"the key {place[-1]!r} is missing. Add it.")
    while place and place not in document.lines:
        place = place[:-1]
    key = next((part for part in reversed(place) if isinstance(part, str)), "suite")
    return document.error(place, f"{key}: {complaint(error)}")


def _keys_at(place: Place) -> list[str]:
    model: type[BaseModel] = Suite
    steps = iter(place)
    for key in steps:
        kind = model.model_fields[str(key)].annotation
        model = next(_models_in(kind))
        if str(kind).startswith(("list", "dict")):
            next(steps, None)
    return list(model.model_fields)


def _models_in(kind: Any) -> Iterator[type[BaseModel]]:
    for part in get_args(kind):
        yield from _models_in(part)
    if not get_args(kind) and isinstance(kind, type) and issubclass(kind, BaseModel):
        yield kind
