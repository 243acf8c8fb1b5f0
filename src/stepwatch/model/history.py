"""The runs of one series by column, which is how years of them can be judged in seconds."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from stepwatch.model.series import Identity, title

TEXT_COLUMNS = ("id", "outcome", "branch", "base_branch", "trial", "rule", "hosts")
NUMBER_COLUMNS = (
    *(
        "time",
        "last_step",
        "median",
        "mean",
        "q75",
        "max",
        "tokens_per_second_per_device",
        "tflops_per_device",
    ),
    *("time_to_first_step", "peak_memory_bytes", "final_loss", "flops_per_token"),
)


@dataclass(frozen=True, eq=False)
class History:
    """Oldest first. What is unknown is empty text or NaN, and `time` is in Unix seconds."""

    key: str
    identity: Identity
    columns: Mapping[str, NDArray[Any]]

    @property
    def title(self) -> str:
        return title(self.identity["name"], self.identity["labels"])

    def __len__(self) -> int:
        return len(self.columns["id"])

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self.columns[column]

    def take(self, rows: NDArray[Any] | slice) -> "History":
        """The runs that a mask, a slice or row numbers choose."""
        return replace(self, columns={name: values[rows] for name, values in self.columns.items()})
