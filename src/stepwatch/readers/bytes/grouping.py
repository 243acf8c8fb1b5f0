"""Which files belong to one job, and what to call it."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from stepwatch.readers.bytes.sources import InputFile

_RANK = re.compile(
    r"(?<![a-z])(?<!lora.)(?:rank|node|worker(?:log)?|host|proc(?:ess)?|task|pod)[-_.]?(\d{1,7})(?![a-z\d])"
    r"|(?<=/attempt_\d/)(\d+)(?=/)",
    re.IGNORECASE,
)
_STREAM = re.compile(
    r"std(?:out|err)|(?<![a-z])(?:out|err)(?=(?:\.log|\.txt)?$)"
    r"|(?<=\.)[oe](?=\d+$)"  # PBS
    r"|(?<![^/])(?:output|error|debug|info|warning)(?=\.log$)"
)
_EVENTS = re.compile(r"[^/]*tfevents[^/]*$")
_SUFFIXES = re.compile(
    r"(?:\.(?:log|txt|out|err|jsonl?|[ct]sv|wandb|gz|zst|xz|bz2|zip|tar|tgz))+$", re.IGNORECASE
)
_SAYS_NOTHING = re.compile(
    r"|logs?|train(?:ing)?|output|metrics|tensorboard|tb|trainer_state|attempt_\d+|version_\d+"
)


@dataclass(frozen=True)
class Group:
    """The files of one job, each with its rank if its name gives one."""

    key: str
    members: list[tuple[InputFile, int | None]]

    @property
    def folder(self) -> PurePosixPath:
        return PurePosixPath(self.key.split("\0")[0] + "x").parent

    @property
    def name(self) -> str:
        """The file's name, or its folder's where that says nothing. `logs_gemma.log` is `gemma`."""
        path = self.key if "://" in self.key or self.key == "stdin" else f"{Path.cwd() / self.key}"
        parts = [_SUFFIXES.sub("", part.replace("\0", "").strip("-_.")) for part in PurePosixPath(path).parts]
        parts = [part.strip("-_./") for part in parts]
        telling = (part for part in reversed(parts) if not _SAYS_NOTHING.fullmatch(part))
        return next(telling, "run").removeprefix("logs_")


def is_events(name: str) -> bool:
    """Whether a file is named as TensorBoard names its event files."""
    return bool(_EVENTS.search(name))


def grouped(sources: Iterable[InputFile]) -> list[Group]:
    """Files whose names differ only in a rank or a stream are one job, and so are a folder's event files."""
    groups: dict[str, list[tuple[InputFile, int | None]]] = defaultdict(list)
    for source in {source.name: source for source in sources}.values():
        key, rank = _without_rank(source.name)
        groups[_STREAM.sub("\0", _EVENTS.sub("\0\0", key))].append((source, rank))
    return [Group(key, sorted(members, key=lambda each: each[1] or 0)) for key, members in groups.items()]


def _without_rank(name: str) -> tuple[str, int | None]:
    """A name with its rank blanked out, and its node too as in `node1/rank9.log`; and that rank."""
    # A number high up in the path, as in /mnt/node3/results/, is no rank of this job.
    ranks = [
        each
        for each in _RANK.finditer(name)
        if name.count("/", each.end()) <= (2 if each[0].lower().startswith("rank") else 1)
    ]
    for each in reversed(ranks):
        name = f"{name[: each.start()]}\0{name[each.end() :]}"
    return name, int(ranks[-1][ranks[-1].lastindex or 0]) if ranks else None
