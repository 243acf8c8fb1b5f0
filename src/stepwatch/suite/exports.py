"""The `exports:` key of a suite: where the results go after every `stepwatch run`."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

_KEYS = {
    "summary-json": ("output", "warmup"),
    "perf-csv": ("output",),
    "csv": ("output", "per_step"),
    "rocm-jax-db": ("table", "run_tag", "warmup"),
    "bigquery": ("project", "dataset", "aggregation", "owner", "warmup"),
}
_NEEDED = {"summary-json": "output", "perf-csv": "output", "csv": "output", "bigquery": "project"}


class Export(BaseModel):
    """One export. Its keys are the options of `stepwatch export FORMAT`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    format: Literal["summary-json", "perf-csv", "csv", "rocm-jax-db", "bigquery"] = Field(
        description="What to write."
    )
    output: str | None = Field(None, description="The file to write, from the working directory.")
    warmup: int | None = Field(None, ge=0, description="Leave out exactly so many steps.")
    per_step: bool = Field(False, description="csv: one row a step, not one a run.")
    table: Literal["ci_model_runs", "perf_runs"] | None = Field(None, description="rocm-jax-db: the table.")
    run_tag: str | None = Field(None, description="rocm-jax-db: the tag column of perf_runs.")
    project: str | None = Field(None, description="bigquery: the Google Cloud project.")
    dataset: str | None = Field(None, description="bigquery: one dataset for all four tables.")
    aggregation: Literal["last", "average", "median"] = Field("median", description="bigquery: over steps.")
    owner: str | None = Field(None, description="bigquery: the owner column of job_history.")

    @model_validator(mode="after")
    def _suits_its_format(self) -> "Export":
        keys = _KEYS[self.format]
        for key, field in type(self).model_fields.items():
            if key not in ("format", *keys) and getattr(self, key) != field.default:
                raise ValueError(f"{self.format} has no `{key}`; it takes {', '.join(keys)}")
        if self.format in _NEEDED and not getattr(self, _NEEDED[self.format]):
            raise ValueError(f"{self.format} needs `{_NEEDED[self.format]}`")
        return self
