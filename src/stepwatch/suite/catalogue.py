"""The benchmarks that come with stepwatch."""

from functools import cache
from pathlib import Path

from stepwatch.errors import did_you_mean
from stepwatch.suite.load import load_suite
from stepwatch.suite.schema import Benchmark, Defaults, Suite

NAME = "catalogue"
OWN_CONFIG = "jax_maxtext_train_config"
"""The entry that trains the user's own configuration file."""
PATH = Path(__file__).with_suffix(".yaml")


@cache
def catalogue() -> Suite:
    """All of them, as a suite."""
    return load_suite(PATH)


def is_catalogue(suite: Suite) -> bool:
    return suite.document.path == PATH


def target_of(entry: Benchmark) -> str:
    """Where an entry runs unless another target is asked for: the one that is named after its trainer, or the first."""
    targets = catalogue().targets
    return entry.trainer if entry.trainer in targets else next(iter(targets))


def layers_of(name: str) -> tuple[Defaults, Defaults]:
    """What a benchmark that `uses` an entry starts from. Raises ValueError for an unknown one."""
    entries = {benchmark.name: benchmark for benchmark in catalogue().benchmarks}
    if name not in entries:
        hint = did_you_mean(name, list(entries)) or f" `stepwatch list {NAME}` shows them."
        raise ValueError(f"the catalogue has no {name!r}.{hint}")
    return catalogue().defaults, entries[name]
