"""The home's copy of what was posted, so that a rebuilt store posts nothing again."""

import json
from pathlib import Path

from stepwatch import rundir
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.store.decisions import Post, add_notices, claim, read_notices, read_posts
from stepwatch.store.store import Store


def save(store: Store, workspace: Workspace) -> None:
    posts, notices = read_posts(store), read_notices(store)
    path = _path(workspace)
    if posts or notices or path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        rundir.hide_from_git()
        document = {"format": 1, "posts": list(map(vars, posts)), "notices": notices}
        rundir.write_atomically(path, json.dumps(document).encode())


def restore(store: Store, workspace: Workspace, problems: list[str]) -> None:
    """Only into a store that knows of no post: any other may have given a claim back since."""
    path = _path(workspace)
    if not path.exists() or read_posts(store):
        return
    try:
        document = json.loads(path.read_bytes())
        posts = [Post(**{name: str(value) for name, value in post.items()}) for post in document["posts"]]
        notices = {key: float(time) for key, time in document["notices"].items()}
    except rundir.DAMAGE as error:
        problems.append(f"{path}: a damaged record of posts ({error}). Remove it.")
        return
    claim(store, posts)
    add_notices(store, notices)


def _path(workspace: Workspace) -> Path:
    return workspace.home / "posts" / f"{workspace.store_key}.json"
