"""One server of each kind for all tests of this folder that want any database."""

import pytest

from tests.store import servers


@pytest.fixture(scope="session", params=["sqlite", *servers.SERVERS])
def any_server(request):
    if request.param == "sqlite":
        yield None
    else:
        with servers.running(request.param) as server:
            yield server


@pytest.fixture
def url(any_server, tmp_path):
    return any_server.url(any_server.new_database()) if any_server else str(tmp_path / "new" / "team%.db")
