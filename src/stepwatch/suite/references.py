"""The `reference:` key of a benchmark: what it is known to reach on each accelerator."""

from collections.abc import Iterator, Mapping
from typing import Annotated

from pydantic import BeforeValidator, Field

from stepwatch.errors import did_you_mean
from stepwatch.model.fields import Name, Strict, Text
from stepwatch.model.metrics import Metric
from stepwatch.model.policy import parse_figure
from stepwatch.model.reference import Reference
from stepwatch.readers.accelerators import usual_name


class Figures(Strict, extra="allow"):
    """Each metric with its value, such as `tokens_per_second_per_device: 7207`."""

    __pydantic_extra__: dict[str, Text] = Field(init=False)

    source: Annotated[Text, Field(max_length=500)] = ""
    """Where the figures come from. By default the suite itself."""
    when: dict[Name, Text] = Field(default={})
    """The labels or facts that a run must have for them to hold."""


def _listed(value: object) -> object:
    return [value] if isinstance(value, dict) else value


OwnReferences = dict[
    Name, Annotated[list[Figures], BeforeValidator(_listed, json_schema_input_type=Figures | list[Figures])]
]


def references_in(given: OwnReferences, metrics: Mapping[str, Metric], suite: str) -> Iterator[Reference]:
    """A wrong figure raises ValueError with a message for people."""
    for accelerator, entries in given.items():
        for entry in entries:
            figures = {name: _figure(name, text, metrics) for name, text in (entry.model_extra or {}).items()}
            if not figures:
                raise ValueError(f"{accelerator} has no figure. Write one such as `step_time: 2.4`")
            yield Reference(
                setup={**entry.when, "accelerator": usual_name(accelerator)},
                figures=figures,
                source=entry.source or f"the suite {suite}",
            )


def _figure(name: str, text: str, metrics: Mapping[str, Metric]) -> float:
    if name not in metrics:
        hint = did_you_mean(name, [*metrics, "source", "when"]) or f" The metrics are {', '.join(metrics)}."
        raise ValueError(f"{name!r} is not a metric.{hint}")
    if (value := parse_figure(text, metrics[name])) <= 0:
        raise ValueError(f"{name} is {text}, and only a figure above zero has shares. Write a limit for it")
    return value
