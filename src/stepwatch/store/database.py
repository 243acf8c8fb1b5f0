"""Connections to SQLite, MySQL, MariaDB and PostgreSQL, with failures as messages that hold no password."""

import os
import sqlite3
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_random

from stepwatch import rundir
from stepwatch.errors import ServiceError, UserError, did_you_mean, missing_extra

T = TypeVar("T")

LOCK_SECONDS = 120
"""How long to wait for another writer."""
_CONNECT_SECONDS, _LONGEST_CONNECT_SECONDS = 10, 3600
_ATTEMPTS = 40
"""A conflict means that another writer got on, so this is about how many may race for the same rows."""

_DRIVERS = {
    "sqlite": "sqlite",
    "mysql": "mysql+pymysql",
    "mariadb": "mysql+pymysql",
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
}
_SSL_MODES = ("disable", "require", "verify-ca", "verify-full")
_MYSQL_OPTIONS = ("sslmode", "sslrootcert", "sslcert", "sslkey", "unix_socket", "connect_timeout", "charset")
_SQLITE_HEADER = b"SQLite format 3\0"
_NOT_SQLITE = (
    "not an SQLite database. Name a store, or a file that is not there yet. "
    "If it was a store, `stepwatch store repair` rebuilds it."
)
_DAMAGE = (
    "malformed",
    "corrupt",
    "unsupported file format",
    "no such table",
    "no such column",
    "could not decode",
)
"""What SQLite says of a file that is not as it left it."""
_DEADLOCKS = (1213, "40P01", "40001")


class DamagedStore(ServiceError):
    """Trying again will not help."""


class NotAStore(UserError):
    """Some other file, or a store whose beginning is lost."""


def parse_url(text: str, password_variable: str = "STEPWATCH_STORE_PASSWORD") -> sa.URL:
    """A database URL, or the path of an SQLite file. A URL with no password takes the variable's."""
    if "://" not in text:
        if ":" in text and ("@" in text or text.partition(":")[0].lower() in _DRIVERS):
            raise UserError(
                "The database URL has no scheme, or no //. Write it as mysql://USER@HOST/DATABASE, "
                "or put git+ before a repository's address."
            )
        return sa.URL.create("sqlite", database=str(rundir.expanded(text).absolute()))
    try:
        url = sa.make_url(text)
        if "@" in f"{url.host}{url.database}" and url.password:
            raise ValueError("an unescaped @ in the password")
    except (sa.exc.ArgumentError, ValueError):
        raise UserError(  # it may hold a password, so it is not repeated
            "The database URL is not SCHEME://USER@HOST:PORT/DATABASE. "
            f"Give a password with special characters in ${password_variable}."
        ) from None
    scheme = url.drivername.partition("+")[0].lower()
    if scheme not in _DRIVERS:
        raise UserError(
            f"{scheme}:// is no database that stepwatch knows. Use sqlite, mysql or postgresql, "
            "or put git+ before a repository's address."
        )
    if not url.database:
        raise UserError(f"The {scheme} URL names no database. Add /NAME to it.")
    if scheme == "sqlite":
        return parse_url(str(rundir.expanded(url.database).absolute()))
    return url.set(drivername=_DRIVERS[scheme], password=url.password or os.environ.get(password_variable))


def check_address(text: str) -> None:
    """Refuse what can never be a store. No server is contacted, and no lock is waited for."""
    database = Database(parse_url(text))
    database.close()
    if database.path and database.path.is_file():
        with database.path.open("rb") as file:
            if not _SQLITE_HEADER.startswith(file.read(len(_SQLITE_HEADER))):
                raise UserError(f"{database.name}: {_NOT_SQLITE}")


class Database:
    """One database. Nothing is contacted or created until it is read or written."""

    def __init__(self, url: sa.URL, *, create: bool = False) -> None:
        self.path = Path(url.database or "") if url.drivername == "sqlite" else None
        shown = sa.URL.create(url.get_backend_name(), url.username, None, url.host, url.port, url.database)
        self.name = str(self.path or shown)
        self.repair_advice = (
            "Run `stepwatch store repair` with the same store: it keeps this file, and rebuilds the store beside it."
            if self.path
            else "Restore the database, or fill a new one with `stepwatch store sync`."
        )
        self._engine = _sqlite(self.path, create) if self.path else _server(url)

    def open(self) -> None:
        """Do what must come before the first query. A connection is made when it is needed."""

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """A connection that commits nothing."""
        try:
            with self._engine.connect() as connection:
                yield connection
        except sa.exc.DBAPIError as error:
            raise self._failure(error) from error

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """One transaction."""
        with self.reading() as connection:
            if self.path:
                connection.exec_driver_sql("PRAGMA cache_size=-65536")  # what it writes is seldom read again
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
            connection.commit()

    def write(self, work: Callable[[sa.Connection], T]) -> T:
        """Do some work in one transaction, and again if another writer got to the same keys first."""

        def attempt() -> T:
            with self.writing() as connection:
                return work(connection)

        retrying = Retrying(
            retry=retry_if_exception(_is_conflict),
            stop=stop_after_attempt(_ATTEMPTS),
            wait=wait_random(0, 0.05),
            reraise=True,
        )
        return retrying(attempt)

    def _failure(self, error: sa.exc.DBAPIError) -> ServiceError | UserError:
        words = error.orig.args if error.orig else ()
        cause = " ".join(str(words[-1] if words else error.orig).partition("\n")[0].split()).rstrip(".")
        if "not a database" in cause:
            return NotAStore(f"{self.name}: {_NOT_SQLITE}")
        if self.path and any(sign in cause.lower() for sign in _DAMAGE):
            return DamagedStore(f"{self.name}: the store is damaged ({cause}). {self.repair_advice}")
        return ServiceError(f"{self.name}: {cause or 'the connection was lost'}.")


def _is_conflict(error: BaseException) -> bool:
    cause = error.__cause__
    if not isinstance(cause, sa.exc.DBAPIError) or cause.orig is None:
        return False
    codes = (getattr(cause.orig, "sqlstate", None), *cause.orig.args[:1])
    return isinstance(cause, sa.exc.IntegrityError) or any(code in _DEADLOCKS for code in codes)


def _sqlite(path: Path, create: bool) -> sa.Engine:
    # The default journal stays: a write-ahead log fails on network file systems, where clusters keep homes.
    # Readers ask for `rw` too, to roll back what a killed writer left; SQLite makes do with read rights.
    def connect() -> sqlite3.Connection:
        if create:
            path.parent.mkdir(parents=True, exist_ok=True)
        address = f"{path.as_uri()}?mode={'rwc' if create else 'rw'}"
        connection = sqlite3.connect(
            address, timeout=LOCK_SECONDS, isolation_level=None, check_same_thread=False, uri=True
        )
        connection.execute("PRAGMA cache_size=-262144")  # up to 256 MB: a series' rows lie all over the file
        return connection

    return sa.create_engine("sqlite://", creator=connect, poolclass=sa.QueuePool)


def _server(url: sa.URL) -> sa.Engine:
    options = {key: values[-1] for key, values in url.normalized_query.items()}
    is_mysql = url.get_backend_name() == "mysql"
    try:
        engine = sa.create_engine(
            url.set(query={}) if is_mysql else url,
            connect_args=_mysql_arguments(options) if is_mysql else {},
            pool_pre_ping=True,
            isolation_level="READ COMMITTED",
        )
    except ImportError:
        raise missing_extra(*(("MySQL", "mysql") if is_mysql else ("PostgreSQL", "postgres"))) from None
    if not is_mysql:
        _limit_postgres_waits(engine, options)
    return engine


def _limit_postgres_waits(engine: sa.Engine, options: dict[str, str]) -> None:
    """The queries that set a connection up wait for no lock, so they get no longer than the login."""
    from psycopg.pq import Conninfo

    from stepwatch.store.postgres import TimedConnection

    known = [option.keyword.decode() for option in Conninfo.get_defaults()]
    for key in options.keys() - {*known, "prepare_threshold"}:
        raise UserError(f"The PostgreSQL URL has the unknown option {key!r}.{did_you_mean(key, known)}")
    seconds = _connect_seconds(options)

    def connect(dialect: object, record: object, arguments: list[str], keywords: dict[str, Any]) -> Any:
        keywords["connect_timeout"] = seconds
        connection = TimedConnection.connect(*arguments, **keywords)
        connection.answer_seconds = seconds
        return connection

    def begin_to_use(connection: TimedConnection, record: object, proxy: object) -> None:
        connection.answer_seconds = LOCK_SECONDS + seconds

    sa.event.listen(engine, "do_connect", connect)
    sa.event.listen(engine, "checkout", begin_to_use)


def _connect_seconds(options: dict[str, str]) -> int:
    seconds = options.get("connect_timeout", str(_CONNECT_SECONDS))
    if seconds == "0":  # PostgreSQL's word for no limit
        return _LONGEST_CONNECT_SECONDS
    if not (seconds.isdecimal() and 0 < int(seconds) <= _LONGEST_CONNECT_SECONDS):
        raise UserError(
            f"connect_timeout={seconds} is not a number of seconds from 1 to {_LONGEST_CONNECT_SECONDS}."
        )
    return int(seconds)


def _mysql_arguments(options: dict[str, str]) -> dict[str, Any]:
    """The driver's arguments for a URL's options. TLS is spelled as PostgreSQL spells it, for both."""
    for key in options.keys() - _MYSQL_OPTIONS:
        raise UserError(
            f"The MySQL URL has the unknown option {key!r}.{did_you_mean(key, _MYSQL_OPTIONS)} "
            f"It takes {', '.join(_MYSQL_OPTIONS)}."
        )
    seconds = _connect_seconds(options)
    arguments = {
        "charset": "utf8mb4",
        "unix_socket": options.get("unix_socket"),
        "connect_timeout": seconds,
        "read_timeout": LOCK_SECONDS + seconds,
        "write_timeout": LOCK_SECONDS,
    }
    mode = options.get("sslmode") or ("verify-full" if options.keys() & {"sslrootcert", "sslcert"} else None)
    if mode is None:
        return arguments
    return arguments | ({"ssl_disabled": True} if mode == "disable" else {"ssl": _tls(mode, options)})


def _tls(mode: str, options: dict[str, str]) -> ssl.SSLContext:
    if mode not in _SSL_MODES:
        raise UserError(f"sslmode={mode} is unknown. Use one of {', '.join(_SSL_MODES)}.")
    try:
        context = ssl.create_default_context(cafile=options.get("sslrootcert"))
        if "sslcert" in options:
            context.load_cert_chain(options["sslcert"], options.get("sslkey"))
    except OSError as error:
        files = ", ".join(options[key] for key in ("sslrootcert", "sslcert", "sslkey") if key in options)
        raise UserError(f"{files}: cannot be loaded for TLS ({error.strerror}). Give PEM files.") from error
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # the certificates that MySQL makes itself would fail it
    context.check_hostname = mode == "verify-full"
    if mode == "require" and "sslrootcert" not in options:
        context.verify_mode = ssl.CERT_NONE
    return context
