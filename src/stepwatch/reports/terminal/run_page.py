"""One run on a terminal: its figures, then all that is known about it."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from stepwatch.analysis.profiles.logged_ranks import logged_parts
from stepwatch.model.reference import Share
from stepwatch.model.run import Run
from stepwatch.model.series import series_key
from stepwatch.reports.ranks import ranks_table
from stepwatch.reports.terminal.runs import runs_table
from stepwatch.text import number, printable, quantity, table

_TELLING = re.compile(
    r"(env|xla|source)\.|(commit|image|driver|hosts|args|python|rocm|cuda|flax|maxtext|libtpu|torch)$"
    r"|jax(lib|-rocm|-cuda|$)|transformer.engine"
)
_UNITS = {
    "seconds": "s",
    "bytes": "bytes",
    "watts": "W",
    "mhz": "MHz",
    "celsius": "°C",
    "tflops": "TFLOP/s",
    "throttled": "fraction",
    "rounding": "fraction",
}
"""The unit of a fact, by the last word of its key."""
_WITH_OWN_KEYS = ("machine", "gpu")
_SHOWN_APART = ("mfu_basis", "rank_parts", "straggler")
_RANKS = 16
"""Facts that hold unlike things, each of which gets a row."""


def run_page(
    run: Run, folder: Path | None = None, *, everything: bool = False, shares: Sequence[Share] = ()
) -> str:
    """The page of a run. Settings and packages are many, so most are only counted unless all are asked for."""
    hidden = set() if everything else {key for key in run.suspects if not _TELLING.match(key)}
    suspects = {key: value for key, value in sorted(run.suspects.items()) if key not in hidden}
    if hidden:
        suspects["..."] = f"{len(hidden):,} more settings and packages, listed by --all"
    about = {
        "id": run.id,
        "began": f"{run.time:%Y-%m-%d %H:%M:%S} UTC",
        "suite": run.suite,
        "trainer": run.trainer,
        "trial": run.trial,
        "series": series_key(run),
        "rule": run.summary.rule,
        "read from": ", ".join(run.sources) or None,
        "directory": folder,
    }
    sections: dict[str, Mapping[str, object]] = {
        "figures": dict(_metrics(run)),
        "run": about,
        "facts": dict(_facts(run.facts)),
        "version control and CI": asdict(run.context),
        "suspects": suspects,
    }
    parts = [runs_table([run], {run.id: shares}), *filter(None, map(_section, sections, sections.values()))]
    if "rank_parts" in run.facts and (ranks := logged_parts(run)):
        parts.insert(1, f"milliseconds a step\n{ranks_table(ranks, _RANKS)}")
    if run.command:  # not indented, so that it can be pasted
        parts.append("\n".join(["command", *map(printable, run.command.split("\n"))]))
    return "\n\n".join(parts)


def _metrics(run: Run) -> Iterator[tuple[str, str]]:
    metrics = run.metric_table
    for name, value in run.summary.metrics.items():
        if value is not None:
            title, unit = (metrics[name].title, metrics[name].unit) if name in metrics else (name, "")
            yield title, quantity(value, "" if title.startswith(unit) and "/" in unit else unit)


def _facts(facts: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    for key, value in facts.items():
        if key in _WITH_OWN_KEYS and isinstance(value, Mapping):
            yield from _facts({f"{key}.{inner}": item for inner, item in value.items()})
        elif key not in _SHOWN_APART:
            yield key, _text(value, key)


def _section(heading: str, values: Mapping[str, object]) -> str:
    rows = [["", key, text] for key, value in values.items() if (text := _text(value))]
    return f"{printable(heading)}\n{table(rows)}" if rows else ""


def _text(value: object, key: str = "") -> str:
    """A value as people write it. What is unknown or empty gives no text."""
    if value is None:
        return ""
    if isinstance(value, Mapping):
        return ", ".join(f"{inner}={text}" for inner, item in value.items() if (text := _text(item, key)))
    if isinstance(value, list | tuple):
        texts = [_text(item, key) for item in value]
        if key == "machine.gpus":
            texts = [f"{n} × {name}" for name, n in Counter(texts).items()]
        return ", ".join(texts)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float) and key != "seed":
        return _figure(value, key)
    return str(value)


def _figure(value: float, key: str) -> str:
    if key == "flops_per_token":
        return f"{number(value / 1e9)} GFLOP"
    unit = _UNITS.get(re.split("[._]", key)[-1], "")
    if (isinstance(value, float) and not value.is_integer()) or unit in ("bytes", "fraction"):
        return quantity(value, unit)
    return f"{int(value):,} {unit}".rstrip()
