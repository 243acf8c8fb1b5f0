"""One server of each kind, started when a test first wants it."""

from contextlib import ExitStack
from functools import cache

import pytest

from tests.store import servers


@pytest.fixture(scope="package")
def server_of_kind():
    with ExitStack() as stack:
        yield cache(lambda kind: stack.enter_context(servers.running(kind)))


@pytest.fixture(params=["sqlite", *servers.SERVERS])
def any_server(request, server_of_kind):
    return None if request.param == "sqlite" else server_of_kind(request.param)


@pytest.fixture
def url(any_server, tmp_path):
    return any_server.url(any_server.new_database()) if any_server else str(tmp_path / "new" / "team%.db")
