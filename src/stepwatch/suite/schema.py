"""What a suite file may say."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, WithJsonSchema

from stepwatch.model.fields import Command, Name, Natural, Setting, Strict, Text, Texts, Tunable, listed
from stepwatch.model.target import Target
from stepwatch.readers.documents.yaml_document import Document
from stepwatch.suite.builds import Build, Key, Source
from stepwatch.suite.checks import Checks
from stepwatch.suite.exports import Export
from stepwatch.suite.metrics import OwnMetrics
from stepwatch.suite.references import OwnReferences


def _filled(values: list[str]) -> list[str]:
    if not values:
        raise ValueError("give at least one value")
    return values


_Axis = Annotated[
    list[Setting],
    BeforeValidator(listed),
    AfterValidator(_filled),
    WithJsonSchema({"type": ["array", "string", "number", "boolean"]}),
]


class Matrix(Strict, extra="allow"):
    """Every combination of these values is a case, as in GitHub Actions."""

    __pydantic_extra__: dict[str, _Axis] = Field(init=False)

    include: list[dict[Name, Setting]] = Field(default=[])
    """Values to add to the combinations that they fit; an entry that fits none is a further case."""
    exclude: list[dict[Name, Setting]] = Field(default=[])
    """Combinations to leave out. An entry may name only some of the keys."""


class OnAccelerator(Tunable):
    """What differs on one accelerator."""

    checks: Checks | None = None
    """Refines the other checks on this accelerator."""


class Defaults(Tunable):
    """What every benchmark has unless it says otherwise."""

    uses: Text | None = None
    """An entry of the catalogue to start from."""
    only_on: Texts = Field(default=[])
    """The accelerators that it is for. On any other it is skipped."""
    trainer: Text | None = None
    """What to start: maxtext, torchrun, primus or builtin. Leave it out to give a command."""
    command: Command | None = None
    """Any program. A list is argv; text runs in bash."""
    entrypoint: Text | None = None
    """The trainer's module or script. By default the installed one is found."""
    config: Text | None = None
    """The trainer's own configuration file."""
    tags: Texts = Field(default=[])
    """Words that `--tags` selects by."""
    matrix: Matrix | None = None
    """Lists of values. Each combination is a case."""
    accelerators: dict[Name, OnAccelerator] = Field(default={})
    """What differs on an accelerator, by its name."""
    several_nodes: Tunable | None = None
    """What differs on more than one node."""
    facts: dict[Name, Text] = Field(default={})
    """What the output does not tell, such as model, global_batch_size, sequence_length and precision."""
    warmup: Natural | None = None
    """Leave out exactly this many steps, in place of finding the warm-up."""
    pattern: Text | None = None
    """A regular expression with named groups, for output that is not recognised."""
    instrument: Literal["torch"] | None = None
    """Measure a PyTorch program that prints no step times, on every rank, without changing it."""
    profile: Literal["jax", "torch", "rocprofv3", "nsys"] | None = None
    """Capture a profile with this tool. Such a run enters no baseline."""
    metrics: OwnMetrics = Field(default={})
    """Numbers of your own to judge, each with the direction that is better."""
    owner: Name | None = None
    """Who looks after its incidents, until someone is named."""


class Benchmark(Defaults):
    """One thing to train."""

    name: Name
    """Results are kept under this name."""
    was: Texts = Field(default=[])
    """Earlier names, whose history continues here."""
    checks: Checks | None = None
    """Refines the suite's checks."""
    reference: OwnReferences = Field(default={})
    """What it is known to reach, by accelerator. A run shows its share of that."""


class Suite(Strict):
    """A stepwatch suite."""

    name: Name
    """Results are kept under this name."""
    owner: Name | None = None
    """Who looks after the incidents of benchmarks that name no owner."""
    store: Text | None = None
    """Where the history is kept, unless --store names another: git+URL[#BRANCH], a database or an SQLite file."""
    defaults: Defaults = Defaults()
    """Keys for every benchmark. A benchmark's own outrank them."""
    benchmarks: list[Benchmark] = Field(min_length=1)
    """What to train."""
    targets: dict[Name, Target] = Field(default={})
    """Where to run, by name. The first is the default."""
    sources: dict[Key, Source] = Field(default={})
    """Git repositories to check out, by name."""
    builds: dict[Key, Build] = Field(default={})
    """Steps that make files or images, by name."""
    checks: Checks | None = None
    """What `stepwatch check` asks of the runs."""
    exports: list[Export] = Field(default=[])
    """Where the results go after every run of the suite."""

    _document: Document = PrivateAttr()

    @property
    def document(self) -> Document:
        """The file that this was read from."""
        return self._document


def json_schema() -> dict[str, Any]:
    """The JSON Schema of a suite file, for editors."""
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Suite.model_json_schema()}
