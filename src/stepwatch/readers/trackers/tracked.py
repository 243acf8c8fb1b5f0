"""A tracker's run, which is read as an event file is: numbers by name, step and time."""

import io
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import google_crc32c

from stepwatch.readers.bytes.sources import InputFile
from stepwatch.readers.bytes.unpacking import Allowance
from stepwatch.readers.logs.transcript import MAX_STEP
from stepwatch.readers.tensorboard.events import Events, Scalars

MAX_SETTINGS, MAX_SERIES = 5000, 2000
_DEEPEST, _LONGEST_VALUE = 6, 2000


@dataclass(frozen=True)
class TrackedRun(InputFile):
    """Stands among the files to read, whether or not it is a file of its own."""

    events: Callable[[], Events] = Events
    is_tracked = True


def tracked_run(name: str, written: float, events: Callable[[], Events]) -> TrackedRun:
    return TrackedRun(name, io.BytesIO, Allowance(name, 0), written, named=False, events=events)


def add_value(events: Events, name: str, step: float, time: float, value: float) -> None:
    """Series beyond the limit, and steps that are none, are passed over."""
    if 0 <= step < MAX_STEP and (name in events.scalars or len(events.scalars) < MAX_SERIES):
        series = events.scalars.setdefault(name, Scalars())
        series.step.append(int(step))
        series.time.append(time)
        series.value.append(value)


def add_settings(events: Events, settings: Mapping[str, object]) -> None:
    """A nested one is named by its path, as `optimizer.lr`."""
    for key, value in _flattened(settings, "", 0):
        if key in events.texts or len(events.texts) < MAX_SETTINGS:
            events.texts[_printable(key)] = _printable(value)


def _flattened(settings: Mapping[str, object], prefix: str, depth: int) -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, dict) and depth < _DEEPEST:
            yield from _flattened(value, f"{prefix}{key}.", depth + 1)
        else:
            yield f"{prefix}{key}", str(value)


def _printable(text: str) -> str:
    """JSON can spell half a character, which no encoding takes."""
    return text[:_LONGEST_VALUE].encode(errors="replace").decode()


def summed(events: Events, run_id: str) -> Events:
    """With a checksum that is the same wherever the run is kept, and changes as it goes on."""
    events.checksum = google_crc32c.value(_printable(run_id).encode())
    for _, series in sorted(events.scalars.items()):
        events.checksum = google_crc32c.extend(events.checksum, series.step.tobytes())
    return events


def yaml_scalars(text: bytes) -> dict[str, str]:
    """The plain values at the top of a logger's YAML file. Its objects are not built, and damage gives nothing."""
    import yaml

    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
        return {}
    pairs = root.value if isinstance(root, yaml.MappingNode) else []
    return {
        _printable(key.value): _printable(value.value)
        for key, value in pairs
        if isinstance(key, yaml.ScalarNode) and isinstance(value, yaml.ScalarNode)
    }
