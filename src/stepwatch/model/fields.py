"""The kinds of value that a suite holds. YAML scalars arrive as text, so that `3.10` stays `3.10`."""

import json
import re
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WithJsonSchema,
    WrapValidator,
)

from stepwatch.model.durations import seconds_in

RENDERED = {"rendered": True}
"""The validation context once placeholders are filled in."""

_YEAR = 365 * 86400
_SCALAR = {"type": ["string", "number", "boolean"]}


class Strict(BaseModel):
    """A part of a suite. An unknown key is an error, and a field's docstring is its help in editors."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


def parse_duration(value: object) -> float:
    """A time limit, in seconds."""
    if (seconds := seconds_in(value)) > _YEAR:
        raise ValueError(f"{value!r} is more than a year; write 0 for no limit")
    return seconds


def _unless_placeholder(value: object, validate: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
    waits = isinstance(value, str) and "${{" in value and info.context != RENDERED
    return value if waits else validate(value)


def listed(value: object) -> object:
    """One text where a list is expected is a list of one."""
    return [value] if isinstance(value, str) else value


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        # It is not repeated here: what stands in place of a secret's name may be the secret.
        raise ValueError("expected the name of an environment variable: letters, digits and underscores")
    return name


def _without_nul(text: str) -> str:
    if re.search("[\0\ud800-\udc7f\udd00-\udfff]", text):
        raise ValueError("a NUL or a lone surrogate cannot be passed to a program")
    return text


def _flow(value: object) -> object:
    """A list as a trainer's command line takes it: `[1,2]`."""

    def item(part: object) -> str:
        if isinstance(part, list):
            return f"[{','.join(map(item, part))}]"
        return part if isinstance(part, str) and re.fullmatch(r"[\w.+/-]+", part) else json.dumps(part)

    return item(value) if isinstance(value, list) else value


Late = WrapValidator(_unless_placeholder)
"""Lets a placeholder stand for a value that is checked once it is filled in."""

Text = Annotated[str, AfterValidator(_without_nul), WithJsonSchema(_SCALAR)]
Name = Annotated[Text, Field(min_length=1, max_length=200)]
Variable = Annotated[str, AfterValidator(_variable)]
Texts = Annotated[
    list[Text], BeforeValidator(listed), WithJsonSchema({"type": ["array", "string"], "items": _SCALAR})
]
Variables = Annotated[
    list[Variable],
    BeforeValidator(listed),
    WithJsonSchema({"type": ["array", "string"], "items": {"type": "string"}}),
]
Setting = Annotated[
    Text, BeforeValidator(_flow), WithJsonSchema({"type": ["string", "number", "boolean", "array"]})
]
_NUMBER = WithJsonSchema(
    {"anyOf": [{"type": "integer", "minimum": 0}, {"type": "string", "pattern": r"\$\{\{"}]}
)
Count = Annotated[int, Field(ge=1, le=100_000), Late, _NUMBER]
Flag = Annotated[bool, Late, WithJsonSchema({"type": ["boolean", "string"]})]
Natural = Annotated[int, Field(ge=0), Late, _NUMBER]
Duration = Annotated[
    float, BeforeValidator(parse_duration), Late, WithJsonSchema({"type": ["number", "string"]})
]
Command = Annotated[
    Text | list[Text], Field(min_length=1), WithJsonSchema({"type": ["array", "string"], "items": _SCALAR})
]
"""A list is argv. Text runs in bash."""


class Tunable(Strict):
    """What a benchmark, an accelerator and a target can each set."""

    settings: dict[Name, Setting | None] = Field(default={})
    """Options of the trainer. A list is passed as `[a,b]`. A key with no value removes an inherited one."""
    env: dict[Variable, Text | None] = Field(default={})
    """Environment variables. A key with no value removes an inherited one, and `""` is an empty value."""
    secrets: Variables = Field(default=[])
    """Names of environment variables that are passed on, and masked in logs."""
    python: Text | None = None
    """The interpreter that has the trainer. Its packages are recorded with each run."""
    workdir: Text | None = None
    """Where the command starts. By default the suite's folder, from which relative paths start too."""
    nodes: Count | None = None
    """How many machines train together."""
    timeout: Duration | None = None
    """The time limit, in seconds or as `30m` or `1h30m`. By default, or with 0, there is none."""
    hang_timeout: Duration | None = None
    """End a run that shows no new step for this long. By default, or with 0, never."""
