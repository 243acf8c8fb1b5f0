"""The `checks:` key of a suite or of one benchmark."""

from contextlib import suppress
from dataclasses import replace
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from stepwatch.errors import did_you_mean
from stepwatch.model.durations import seconds_in
from stepwatch.model.fields import listed
from stepwatch.model.metrics import metrics_with
from stepwatch.model.policy import OPTIONAL_CHECKS, Limit, Policy, UnknownMetric, parse_share
from stepwatch.model.reference import REFERENCE


def _seconds(value: object) -> float:
    if not (seconds := seconds_in(value)):
        raise ValueError("no time at all would fail every case; write one such as 36h, or `ignore: silence`")
    return seconds


def _limit(text: str) -> str:
    with suppress(UnknownMetric):  # it may be the user's own, which only the whole suite tells
        Limit.parse(text)
    return text


def _optional_check(name: str) -> str:
    if name not in OPTIONAL_CHECKS:
        hint = did_you_mean(name, OPTIONAL_CHECKS) or f" Choose from {', '.join(OPTIONAL_CHECKS)}."
        raise ValueError(f"{name!r} is not a check that can be ignored.{hint}")
    return name


_Share = Annotated[float, BeforeValidator(parse_share, json_schema_input_type=float | str)]
_Duration = Annotated[float, BeforeValidator(_seconds, json_schema_input_type=float | str)]
_Limits = Annotated[list[Annotated[str, AfterValidator(_limit)]], BeforeValidator(listed)]
_Ignored = Annotated[list[Annotated[str, AfterValidator(_optional_check)]], BeforeValidator(listed)]


class Checks(BaseModel):
    """What `stepwatch check` asks of the runs."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    min_change: _Share | None = Field(None, description="The smallest change of interest, such as 1%.")
    noise: _Share | None = Field(None, description="Run-to-run noise to assume until history shows it.")
    limits: _Limits = Field(
        [], description="Bounds that always hold, such as 'mfu >= 0.4' or 'reference >= 95%'."
    )
    silence: _Duration | None = Field(None, description="Fail a case with no run for this long, such as 3d.")
    ignore: _Ignored = Field([], description=f"Checks to leave out: {', '.join(OPTIONAL_CHECKS)}.")

    def over(self, policy: Policy) -> Policy:
        """`policy` with what is set here. A limit replaces an earlier one on the same side of its figure.

        A limit on a metric that only other benchmarks declare does not apply.
        """
        limits = list(policy.limits)
        for text in self.limits:
            with suppress(UnknownMetric):
                limits.append(Limit.parse(text, metrics_with(policy.metrics)))
        given = self.model_dump(include={"min_change", "noise", "silence"}, exclude_none=True)
        if self.noise is not None:
            given["repeat_noise"] = self.noise
        shares = [limit.bound for limit in limits if limit.metric == REFERENCE]
        limits = [limit for limit in limits if limit.metric != REFERENCE]
        return replace(
            policy,
            **given,
            limits=tuple({(limit.metric, limit.relation): limit for limit in limits}.values()),
            least_share=shares[-1] if shares else policy.least_share,
            ignore=policy.ignore.union(self.ignore),
        )
