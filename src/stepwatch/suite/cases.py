"""From a suite to its cases: select benchmarks, apply the layers of settings, expand the matrix."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from stepwatch.errors import UserError, did_you_mean
from stepwatch.model.fields import Tunable
from stepwatch.model.run import Note
from stepwatch.model.series import title
from stepwatch.model.target import Target
from stepwatch.readers.documents.yaml_document import Place
from stepwatch.suite import networks, overrides
from stepwatch.suite.builds import Build, Source
from stepwatch.suite.catalogue import NAME, catalogue, is_catalogue, layers_of
from stepwatch.suite.load import complaint
from stepwatch.suite.matrix import combinations, keys_of
from stepwatch.suite.placeholders import Model, PlaceholderError, Values, fill, names_in, plain, render
from stepwatch.suite.schema import Benchmark, Defaults, Matrix, Suite

MAX_CASES = 100_000
LOCAL = "local"
"""The target that every suite has: this machine."""
_LIKE_A_SECRET = re.compile(r"env\.(\w*(?:TOKEN|PASSWORD|API_KEY|ACCESS_KEY|WEBHOOK)|\w*MAD_SECRETS\w*)")


@dataclass(frozen=True)
class Clone:
    folder: Path
    of: Path
    """The user's checkout."""


@dataclass(frozen=True, kw_only=True)
class Case:
    """One benchmark with one choice of its matrix on one target."""

    suite: Suite
    benchmark: Benchmark
    """With every layer of settings applied, and placeholders not yet filled in."""
    labels: Mapping[str, str]
    target_name: str
    target: Target
    folder: Path
    """What relative paths start from: the suite's folder."""
    sources: Mapping[str, Source] = field(default_factory=dict)
    """The suite's, at the refs that were asked for."""
    clone: Clone | None = None
    """Where it runs at another commit."""
    place: Place = ()
    """Where the benchmark stands in the suite's file."""

    architecture: str | None = None
    """That of the target's accelerator, such as gfx942."""
    notes: tuple[Note, ...] = ()
    overridden: tuple[str, ...] = ()
    """The keys of `--set` that changed it. One of the matrix only chooses a case, or begins a series of its own."""
    is_by_hand: bool = False
    """Whether `--set` changed a setting or a variable, and did not only choose the case, its sources or its image."""

    @property
    def title(self) -> str:
        return title(self.benchmark.name, self.labels)

    def error(self, message: str, *keys: str) -> UserError:
        """An error at the benchmark's line, or at that of one of its keys."""
        return self.suite.document.error((*self.place, *keys), message)

    def changed(self, **keys: Any) -> "Case":
        """This case with further benchmark keys on top, such as `settings={"steps": "5"}` or `env=...`."""
        try:
            return replace(self, benchmark=Benchmark.model_validate(_merge(plain(self.benchmark), keys)))
        except ValidationError as error:
            first = error.errors()[0]
            raise UserError(f"{'.'.join(map(str, first['loc'][:2]))}: {complaint(first)}") from None

    def at(self, source: str, ref: str) -> "Case":
        """This case with one of its sources at another ref."""
        if source not in self.sources:
            hint = did_you_mean(source, list(self.sources))
            raise UserError(f"{self.suite.document.path} has nothing named {source!r} under `sources`.{hint}")
        try:
            moved = Source.model_validate(plain(self.sources[source]) | {"ref": ref})
        except ValidationError as error:
            raise UserError(f"source.{source}: {complaint(error.errors()[0])}") from None
        return replace(self, sources={**self.sources, source: moved})

    def values(self, run: Values) -> dict[str, str]:
        """What placeholders stand for. `run` holds those that are known only at launch."""
        secrets = secrets_of(self.suite)
        return {
            **{f"matrix.{key}": self.labels.get(key, "") for key in keys_of(self.benchmark.matrix)},
            **{f"env.{name}": value for name, value in os.environ.items() if name not in secrets},
            "benchmark.name": self.benchmark.name,
            "suite.dir": str(self.folder),
            "target.name": self.target_name,
            "target.accelerator": self.target.accelerator or "",
            "target.architecture": self.architecture or "",
            **run,
        }

    def rendered(self, run: Values) -> tuple[Benchmark, Target]:
        """The benchmark and the target with every placeholder filled in."""
        values = self.values(run)
        settings = self.render(Tunable.model_construct(settings=self.benchmark.settings), values).settings
        values |= {f"settings.{key}": value for key, value in settings.items() if value is not None}
        return self.render(self.benchmark, values), self.render(self.target, values)

    def render(self, part: Model, values: Values) -> Model:
        """Any part of the suite with its placeholders filled in."""
        document = self.suite.document
        for name in secrets_of(self.suite) & {name.removeprefix("env.") for name in names_in(part)}:
            raise self.error(f"{name} is a secret, so no placeholder gives it. Let the program read ${name}.")
        for name in (found[1] for found in map(_LIKE_A_SECRET.fullmatch, names_in(part)) if found):
            raise self.error(
                f"{name} is named like a secret, and a placeholder's value is stored. "
                f"List it under `secrets`, and let the program read ${name}."
            )
        try:
            return render(part, values)
        except PlaceholderError as error:
            raise document.error(document.find(error.text, self.place), f"{self.title}: {error}") from None
        except ValidationError as error:
            key = str(error.errors()[0]["loc"][-1])
            raise self.error(f"{self.title}: {key}: {complaint(error.errors()[0])}", key) from None


@dataclass(frozen=True, kw_only=True)
class CaseFilter:
    """What a command line chooses from a suite, and changes in it."""

    tags: Sequence[str] = ()
    """Tags or names of benchmarks. Several give the union."""
    target: str | None = None
    accelerator: str | None = None
    overrides: Mapping[str, str] = field(default_factory=dict)
    """As `--set` takes them: a setting, a key of the matrix, `env.NAME` or `source.NAME`."""
    timeout: float | None = None
    hang_timeout: float | None = None
    usual_name: Callable[[str], str] = str
    """Of an accelerator that goes by several, such as MI355 for MI355X."""


def plan(suite: Suite, selection: CaseFilter | None = None) -> list[Case]:
    """The selected cases, in the order of the file."""
    selection = selection or CaseFilter()
    target_name, target = _target(suite, selection)
    cases: list[Case] = []
    for position, choices in _choices(suite, selection).items():
        case = Case(
            suite=suite,
            benchmark=suite.benchmarks[position].model_copy(update={"matrix": _matrix(suite, position)}),
            labels={},
            target_name=target_name,
            target=Target.model_validate({k: v for k, v in plain(target).items() if k not in _TUNABLE}),
            folder=suite.document.path.absolute().parent,
            sources=suite.sources,
            place=("benchmarks", position),
        )
        for key, ref in selection.overrides.items():
            if key.startswith("source."):
                case = case.at(key.removeprefix("source."), ref)
        cases += [_layered(replace(case, labels=choice), target, selection) for choice in choices]
    for key in selection.overrides:
        overrides.check_used(key, ((case.benchmark, case.target) for case in cases))
    return cases


def secrets_of(suite: Suite) -> set[str]:
    """The name of every secret that a suite mentions."""
    holders = [suite.defaults, *suite.benchmarks]
    parts = [*holders, *suite.targets.values(), *(p for h in holders for p in h.accelerators.values())]
    boxed: list[Target | Build] = [*suite.targets.values(), *suite.builds.values()]
    logins = {each.container.login.secret for each in boxed if each.container and each.container.login}
    return logins.union(*(part.secrets for part in parts), *(each.secrets for each in boxed))


_TUNABLE = tuple(Tunable.model_fields)


def _target(suite: Suite, selection: CaseFilter) -> tuple[str, Target]:
    targets = suite.targets | {LOCAL: suite.targets.get(LOCAL, Target())}
    name = selection.target or next(iter(targets))
    if name not in targets:
        raise UserError(
            f"{suite.document.path} has no target {name!r}.{did_you_mean(name, list(targets))} "
            f"Its targets: {', '.join(targets)}."
        )
    changes = {"accelerator": selection.usual_name(selection.accelerator)} if selection.accelerator else {}
    return name, Target.model_validate(plain(targets[name]) | changes)


def _selected(suite: Suite, tags: Sequence[str]) -> list[int]:
    own = [{"all", benchmark.name, *benchmark.tags, *suite.defaults.tags} for benchmark in suite.benchmarks]
    for position, words in enumerate(own):
        words.update(tag for layer in _used(suite, position) for tag in layer.tags)
    known = set().union(*own)
    wanted = [
        word for tag in tags for word in ([tag] if tag in known else re.split(r"[,\s]+", tag.strip(", ")))
    ]
    for tag in wanted:
        if tag not in known:
            names = [benchmark.name for benchmark in suite.benchmarks]
            hint = did_you_mean(tag, sorted(known))
            if any(tag in (entry.name, *entry.tags) for entry in catalogue().benchmarks):
                hint += f" The catalogue has it: give `{NAME}` as the suite."
            where = "the catalogue" if is_catalogue(suite) else suite.document.path
            raise UserError(
                f"--tags {tag!r} selects nothing in {where}.{hint} "
                f"Tags: {', '.join(sorted(known - {'all', *names})) or 'none'}. "
                f"Benchmarks: {', '.join(names)}."
            )
    return [position for position, words in enumerate(own) if not wanted or words.intersection(wanted)]


def _matrix(suite: Suite, position: int) -> Matrix | None:
    return suite.benchmarks[position].matrix or suite.defaults.matrix


def _choices(suite: Suite, selection: CaseFilter) -> dict[int, list[dict[str, str]]]:
    """The labels of each selected benchmark's cases, by its position."""
    fixed = {key.removeprefix("matrix."): value for key, value in selection.overrides.items()}
    choices, count = {}, 0
    for position in _selected(suite, selection.tags):
        place = ("benchmarks", position, "matrix")
        try:
            choices[position] = combinations(_matrix(suite, position), fixed)
        except ValueError as error:
            raise suite.document.error(place, f"matrix: {error}") from None
        if (count := count + len(choices[position])) > MAX_CASES:
            raise suite.document.error(place, f"over {MAX_CASES:,} cases. Choose some with --tags.")
    return choices


def _layered(case: Case, target: Target, selection: CaseFilter) -> Case:
    """The case with every layer applied. Which layers there are depends on the nodes, and those on the layers."""
    try:
        accelerator = target.accelerator and fill(target.accelerator, case.values({}))
    except PlaceholderError as error:
        raise case.suite.document.error(("targets", case.target_name, "accelerator"), str(error)) from None
    case = replace(case, target=case.target.model_copy(update={"accelerator": accelerator}))
    layered = _with_layers(case, target, selection, on_several=None)
    if _nodes(layered) > 1:
        layered = _with_layers(case, target, selection, on_several=layered.target)
    return replace(layered, notes=tuple(_outranked(case, layered.benchmark)))


def _with_layers(case: Case, target: Target, selection: CaseFilter, on_several: Target | None) -> Case:
    """Later layers win: the catalogue, the network card, defaults, the benchmark, the target, the command line."""

    def parts(*layers: Defaults) -> Iterator[dict[str, Any]]:
        for layer in layers:
            yield plain(layer)
            for name, part in layer.accelerators.items():
                if _same(name, case.target.accelerator, selection):
                    yield {key: value for key, value in plain(part).items() if key in _TUNABLE}
            if on_several and layer.several_nodes:
                yield plain(layer.several_nodes)

    own: tuple[Defaults, ...] = (case.suite.defaults, case.benchmark)
    listed = _used(case.suite, int(case.place[1]))
    if is_catalogue(case.suite):
        listed, own = own, ()
    network = {"env": dict(networks.VARIABLES[on_several.nic])} if on_several and on_several.nic else {}
    merged: dict[str, Any] = reduce(_merge, [*parts(*listed), network, *parts(*own)], {})
    of_target = {key: value for key, value in plain(target).items() if key in _TUNABLE}
    # Primus is started by a path from its own folder. A target's `workdir` is then meant for another trainer.
    if (
        str(merged.get("trainer")).lower() == "primus"
        and merged.get("workdir") != case.suite.defaults.workdir
    ):
        of_target.pop("workdir", None)
    benchmark = Benchmark.model_validate(
        _merge(merged, of_target) | {"accelerators": {}, "several_nodes": None}
    )
    changes = overrides.changes(benchmark, case.target, selection.overrides)
    try:
        changed_target = Target.model_validate(changes.target)
    except ValidationError as error:
        raise UserError(f"--set {error.errors()[0]['loc'][-1]}: {complaint(error.errors()[0])}") from None
    limits = {"timeout": selection.timeout, "hang_timeout": selection.hang_timeout}
    given = {key: value for key, value in limits.items() if value is not None}
    choosing = {key for key in case.labels if key not in benchmark.settings}
    keys = tuple(key for key in selection.overrides if not key.startswith("matrix.") and key not in choosing)
    case = replace(
        case, benchmark=benchmark, target=changed_target, overridden=keys, is_by_hand=changes.alter(benchmark)
    )
    return case.changed(**changes.benchmark, **given)


def _nodes(case: Case) -> int:
    """1 where the number is not known until the launch."""
    settings = {f"settings.{key}": value or "" for key, value in case.benchmark.settings.items()}
    text = str(case.benchmark.nodes or 1)
    with suppress(ValueError):
        return int(fill(text, case.values(settings)) if "${{" in text else text)
    return 1


def _outranked(case: Case, layered: Benchmark) -> Iterator[Note]:
    """Where the target replaces a place that the benchmark itself names, which is seldom meant."""
    for key in ("workdir", "python"):
        own, used = getattr(case.benchmark, key), getattr(layered, key)
        if own and used != own and used == getattr(case.suite.targets.get(case.target_name), key, None):
            message = f"{layered.name}: the target {case.target_name} replaces its {key} {own} with {used}."
            yield Note("target-outranks", message)


def _used(suite: Suite, position: int) -> tuple[Defaults, ...]:
    """The layers of the catalogue entry that a benchmark uses."""
    benchmark = suite.benchmarks[position]
    name = benchmark.uses or suite.defaults.uses
    try:
        return layers_of(name) if name else ()
    except ValueError as error:
        raise suite.document.error(("benchmarks", position, "uses"), f"{benchmark.name}: {error}") from None


def _same(name: str, accelerator: str | None, selection: CaseFilter) -> bool:
    def bare(text: str) -> str:
        return re.sub(r"amd|instinct|nvidia|tpu|[\W_]", "", selection.usual_name(text).lower())

    return accelerator is not None and bare(name) == bare(accelerator)


def _merge(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = {**under, **over}
    for key in under.keys() & over.keys():
        if key in ("settings", "env", "facts", "metrics"):
            merged[key] = {**under[key], **over[key]}
        elif key in ("tags", "secrets"):
            merged[key] = list(dict.fromkeys([*under[key], *over[key]]))
    # A command replaces an inherited trainer, and a trainer an inherited command.
    for key, other in (("command", "trainer"), ("trainer", "command")):
        if over.get(key) and other not in over:
            merged.pop(other, None)
    return merged
