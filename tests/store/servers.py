"""Real database servers on loopback, each in a folder of its own. `.ci/setup/databases.sh` installs them."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
import sqlalchemy as sa

PASSWORD = "s3cret-pw"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(ready, seconds=120):
    deadline = time.monotonic() + seconds
    while not ready():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


def make_certificate(folder, name):
    """A self-signed certificate for 127.0.0.1, and its key."""
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    request = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-days",
        "2",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
    ]
    subprocess.run(
        [*request, "-subj", f"/CN={name}", "-out", certificate, "-keyout", key], check=True, **QUIET
    )
    return certificate, key


QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


class Server:
    user = None

    def __init__(self, program, folder):
        self.program, self.folder, self.port, self.process = Path(program), folder, free_port(), None
        self.certificate, self.key = make_certificate(folder, "server")

    def url(self, database, user="admin"):
        return f"{self.scheme}://{user}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"d{secrets.token_hex(6)}"
        self.execute(self.first_database, f"CREATE DATABASE {name}")
        return name

    def execute(self, database, *statements):
        """Run statements as the administrator, and return the rows of the last."""
        url = sa.make_url(self.url(database)).set(drivername=f"{self.scheme}+{self.driver}")
        with sa.create_engine(
            url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool
        ).connect() as connection:
            results = [connection.execute(sa.text(statement)) for statement in statements]
            return results[-1].mappings().all() if results[-1].returns_rows else None

    def start(self, tls=True):
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(self.argv(tls), stdout=log, stderr=log, user=self.user, cwd="/")
        wait_until(self._answers)

    def crash(self):
        """End the server and its workers with no warning."""
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGSTOP)
            workers = psutil.Process(self.process.pid).children(recursive=True)
            for worker in workers:
                with suppress(psutil.NoSuchProcess):
                    worker.kill()
            self.process.kill()
            self.process.wait()
            wait_until(lambda: not any(map(_is_alive, workers)))

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with suppress(sa.exc.DBAPIError):
            return self.execute(self.first_database, "SELECT 1")


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


class MariaDB(Server):
    scheme, driver, first_database = "mysql", "pymysql", "mysql"
    without_tls = ()

    @property
    def basics(self):
        return [
            "--no-defaults",
            "--user=root",
            f"--datadir={self.folder}/data",
            # A server that starts deletes all temporary tables that it finds, and their owner then crashes.
            f"--tmpdir={self.folder}",
            "--innodb-buffer-pool-size=32M",
        ]

    def install(self):
        subprocess.run(["mariadb-install-db", *self.basics, "--skip-test-db"], check=True, **QUIET)

    def argv(self, tls):
        (self.folder / "init.sql").write_text(
            f"CREATE USER IF NOT EXISTS admin@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';\n"
            "GRANT ALL ON *.* TO admin@'127.0.0.1' WITH GRANT OPTION;\n"
        )
        return [
            self.program,
            *self.basics,
            *("--bind-address=127.0.0.1", f"--port={self.port}", "--skip-name-resolve"),
            *(f"--socket={self.folder}/socket", f"--init-file={self.folder}/init.sql"),
            *([f"--ssl-cert={self.certificate}", f"--ssl-key={self.key}"] if tls else self.without_tls),
        ]

    def reader_url(self, database):
        user = f"{database}@'127.0.0.1'"
        create = f"CREATE USER {user} IDENTIFIED BY '{PASSWORD}'"
        self.execute(database, create, f"GRANT SELECT ON {database}.* TO {user}")
        return self.url(database, user=database)


class MySQL(MariaDB):
    without_tls = ("--tls-version=",)

    def install(self):
        subprocess.run([self.program, *self.basics, "--initialize-insecure"], check=True, **QUIET)

    def argv(self, tls):
        return [*super().argv(tls), "--mysqlx=OFF", "--skip-log-bin", "--performance-schema=OFF"]


class Postgres(Server):
    scheme, driver, first_database = "postgresql", "psycopg", "postgres"
    user = "postgres" if os.geteuid() == 0 else None

    def install(self):
        (self.folder / "password").write_text(PASSWORD)
        for path in (self.folder, *self.folder.iterdir()) if self.user else ():
            shutil.chown(path, self.user)
        options = (
            f"-D {self.folder}/data -A scram-sha-256 -U admin --pwfile {self.folder}/password -E UTF8 -N"
        )
        argv = [self.program / "initdb", *options.split(), "--no-locale"]
        subprocess.run(argv, check=True, user=self.user, cwd="/", **QUIET)

    def argv(self, tls):
        options = f"-D {self.folder}/data -h 127.0.0.1 -p {self.port} -k {self.folder} -F"
        secure = f" -l -c ssl_cert_file={self.certificate} -c ssl_key_file={self.key}" if tls else ""
        return [self.program / "postgres", *(options + secure).split()]

    def reader_url(self, database):
        create = f"CREATE USER {database} PASSWORD '{PASSWORD}'"
        self.execute(database, create, f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {database}")
        return self.url(database, user=database)


SERVERS = {"mariadb": MariaDB, "mysql": MySQL, "postgres": Postgres}


@contextmanager
def running(kind):
    variable = f"STEPWATCH_TEST_{kind.upper()}"
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set; see .ci/setup/databases.sh")
    with tempfile.TemporaryDirectory(prefix="db") as folder:  # short, for the socket's sake
        server = SERVERS[kind](os.environ[variable], Path(folder))
        server.install()
        try:
            server.start()
            yield server
        finally:
            server.crash()
