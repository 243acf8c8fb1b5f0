"""One server of each kind, started when a test first wants it."""

from contextlib import ExitStack
from functools import cache

import pytest

from tests.store import git_server, servers


@pytest.fixture(scope="package")
def server_of_kind():
    with ExitStack() as stack:
        yield cache(lambda kind: stack.enter_context(servers.running(kind)))


@pytest.fixture(params=["sqlite", *servers.SERVERS])
def any_server(request, server_of_kind):
    return None if request.param == "sqlite" else server_of_kind(request.param)


@pytest.fixture
def sql_url(any_server, tmp_path):
    return any_server.url(any_server.new_database()) if any_server else str(tmp_path / "new" / "team%.db")


@pytest.fixture(params=["sqlite", *servers.SERVERS, "git-file", "git-http"])
def url(request, server_of_kind, tmp_path):
    """A store of every kind."""
    if request.param == "sqlite":
        yield str(tmp_path / "new" / "team%.db")
    elif request.param == "git-file":
        yield f"git+{git_server.bare_repository(tmp_path / 'team.git').as_uri()}"
    elif request.param == "git-http":
        with git_server.running(tmp_path / "served") as server:
            yield server.url(git_server.WRITER)
    else:
        server = server_of_kind(request.param)
        yield server.url(server.new_database())
