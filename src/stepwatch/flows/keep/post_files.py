"""The home's copy of what was posted, so that a rebuilt store posts nothing again."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Literal

from stepwatch import rundir
from stepwatch.errors import UserError
from stepwatch.flows.keep import records
from stepwatch.store.decisions import Post, claim, read_posts
from stepwatch.store.migrations.earlier import PostRow, post_of_notice
from stepwatch.store.store import Store

FOLDER = "posts"


@dataclass(frozen=True)
class _PostsRecord:
    posts: list[Post]
    notices: dict[str, float] = field(default_factory=dict)
    format: Literal[1, 2] = 2
    """1 had notices, and named events by words where 2 has their numbers."""


def path_of(store_key: str) -> Path:
    return rundir.home() / FOLDER / f"{store_key}.json"


def save(store: Store, store_key: str) -> None:
    record, path = _PostsRecord(read_posts(store)), path_of(store_key)
    if record.posts or path.exists():
        records.write(path, records.as_data(record))


def restore(store: Store, paths: Iterable[Path], problems: list[str]) -> list[PostRow]:
    """Only into a store that knows of no post: any other may have given a claim back since.

    Returns those of format 1, which must be converted first.
    """
    earlier: list[PostRow] = []
    for path in () if read_posts(store) else paths:
        try:
            record = records.read(path, _PostsRecord)
        except UserError as error:
            problems.append(str(error))
            continue
        if record and record.format == 1:
            earlier += [PostRow(*astuple(post)) for post in record.posts]
            earlier += [post_of_notice(*notice) for notice in record.notices.items()]
        elif record:
            claim(store, record.posts)
    return earlier
