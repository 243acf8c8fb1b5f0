"""What only a server can do: refuse a password, speak TLS, and go down."""

from pathlib import Path

import pytest
import sqlalchemy as sa

from stepwatch.errors import ServiceError
from stepwatch.flows.keep.workspace import Workspace
from tests.builders import make_run
from tests.store import servers


@pytest.fixture(params=servers.SERVERS)
def server(request, server_of_kind):
    return server_of_kind(request.param)


@pytest.fixture
def url(server):
    return server.url(server.new_database())


def test_the_password_may_come_from_the_environment_and_is_never_shown(url, cli, monkeypatch):
    bare = url.replace(f":{servers.PASSWORD}", "")
    refused = cli("runs", "--store", url.replace(servers.PASSWORD, "wrong-pw"), status=4).output
    assert bare in refused
    assert "wrong-pw" not in refused
    monkeypatch.setenv("STEPWATCH_STORE_PASSWORD", servers.PASSWORD)
    assert Workspace(bare).save([make_run()])


def test_tls_is_verified_and_never_silently_dropped(server, url):
    stranger, _ = servers.make_certificate(Path.cwd(), "stranger")
    assert Workspace(f"{url}?sslmode=verify-full&sslrootcert={server.certificate}").save([make_run()])
    assert Workspace(f"{url}?sslmode=require").find([])
    with pytest.raises(ServiceError, match="certificate verify failed"):
        Workspace(f"{url}?sslmode=verify-ca&sslrootcert={stranger}").find([])
    server.crash()
    server.start(tls=False)
    try:
        assert Workspace(url).find([])
        with pytest.raises(ServiceError, match="SSL"):
            Workspace(f"{url}?sslmode=require").find([])
    finally:
        server.crash()
        server.start()


def test_a_crash_in_mid_write_loses_nothing_and_one_command_delivers(server, url, cli):
    first, second = make_run(), make_run(night=1)
    Workspace(url).save([first])

    def crash(connection, cursor, statement, *rest):
        if statement.startswith("INSERT INTO stepwatch_documents"):
            server.crash()

    sa.event.listen(sa.Engine, "after_cursor_execute", crash)
    try:
        with pytest.raises(ServiceError, match=r"Nothing is lost.*stepwatch store sync"):
            Workspace(url).save([second])
        cli("store", "sync", "--store", url, status=4)
    finally:
        sa.event.remove(sa.Engine, "after_cursor_execute", crash)
        server.start()
    assert [run.id for run in Workspace(url).load([])] == [first.id]
    assert "1 run " in cli("store", "sync", "--store", url).stderr
    assert "0 runs " in cli("store", "sync", "--store", url).stderr
    assert [len(run.steps) for run in Workspace(url).load([])] == [11, 11]
