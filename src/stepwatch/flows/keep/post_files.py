"""The home's copy of what was posted, so that a rebuilt store posts nothing again."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from stepwatch.errors import UserError
from stepwatch.flows.keep import records
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.store.decisions import Post, add_notices, claim, read_notices, read_posts
from stepwatch.store.store import Store


@dataclass(frozen=True)
class _PostsRecord:
    posts: list[Post]
    notices: dict[str, float]
    format: Literal[1] = 1


def save(store: Store, workspace: Workspace) -> None:
    record, path = _PostsRecord(read_posts(store), read_notices(store)), _path(workspace)
    if record.posts or record.notices or path.exists():
        records.write(path, records.as_data(record))


def restore(store: Store, workspace: Workspace, problems: list[str]) -> None:
    """Only into a store that knows of no post: any other may have given a claim back since."""
    try:
        record = None if read_posts(store) else records.read(_path(workspace), _PostsRecord)
    except UserError as error:
        problems.append(str(error))
        return
    if record:
        claim(store, record.posts)
        add_notices(store, record.notices)


def _path(workspace: Workspace) -> Path:
    return workspace.home / "posts" / f"{workspace.store_key}.json"
