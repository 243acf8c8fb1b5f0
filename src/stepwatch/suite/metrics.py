"""The `metrics:` key of a benchmark: numbers of the user's own that are judged as step time is."""

import re
from collections.abc import Mapping
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from stepwatch.model.fields import Name, Strict, Text
from stepwatch.model.metrics import METRICS, Better, DeclaredMetric, Statistic
from stepwatch.model.policy import CHECKS, parse_share
from stepwatch.model.reference import REFERENCE

_LONGEST_NAME = 64


class OwnMetric(Strict):
    """A number that the trainer prints or logs. `lower` or `higher` alone will do."""

    better: Better
    """Which direction is better."""
    unit: Annotated[Text, Field(max_length=40)] = ""
    """Shown beside it, such as ms."""
    min_change: Annotated[float, BeforeValidator(parse_share, json_schema_input_type=float | str)] | None = (
        None
    )
    """The smallest change of interest, such as 10%. By default that of `checks`."""
    logged_as: Name | None = None
    """Its key on the step line, its TensorBoard tag or its column, where that is not its name."""
    statistic: Statistic = "mean"
    """How its values over the settled steps become one. `rate` is their total over the total time."""


def _name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][\w./-]*", name, re.ASCII) or len(name) > _LONGEST_NAME:
        raise ValueError(
            f"{name!r} is not a name for a metric. Use up to {_LONGEST_NAME} letters, digits and underscores, "
            "and give the trainer's own spelling under `logged_as`"
        )
    if name == REFERENCE:
        raise ValueError(
            f"{name!r} means a run's share of its reference. Choose another name, with `logged_as: {name}`"
        )
    if name in CHECKS or (name in METRICS and METRICS[name].step_time_field):
        raise ValueError(
            f"{name!r} is always judged. For a metric of your own, choose another name, with `logged_as: {name}`"
        )
    return name


def _spelled_out(value: object) -> object:
    return {"better": value} if isinstance(value, str) else value


OwnMetrics = dict[
    Annotated[str, AfterValidator(_name)],
    Annotated[OwnMetric, BeforeValidator(_spelled_out, json_schema_input_type=OwnMetric | Better)],
]


def declared_metrics(metrics: Mapping[str, OwnMetric]) -> tuple[DeclaredMetric, ...]:
    """As a run records them."""
    return tuple(
        DeclaredMetric(name, own.better, own.unit, own.min_change, own.logged_as, own.statistic)
        for name, own in metrics.items()
    )
