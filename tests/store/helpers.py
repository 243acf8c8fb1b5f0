"""What the tests of the store share."""

import gzip
import subprocess
import sys
from pathlib import Path

import sqlalchemy as sa

from stepwatch.model.wire import run_to_json, steps_to_bytes
from stepwatch.store.database import Database, parse_url
from stepwatch.store.git.address import is_git, parse_address
from stepwatch.store.git.database import GitDatabase

ROOT = Path(__file__).parents[2]


def whole(runs):
    return {run.id: (run_to_json(run), steps_to_bytes(run.steps)) for run in runs}


def run_writer(*args):
    argv = [sys.executable, "-m", "tests.store.writer", *args]
    return subprocess.run(argv, cwd=ROOT, capture_output=True, text=True)


def execute(url, statement):
    database = Database(parse_url(url))
    with database.writing() as connection:
        connection.execute(sa.text(statement))
    database.close()


def select(url, query):
    database = GitDatabase(parse_address(url)) if is_git(url) else Database(parse_url(url))
    database.open()
    with database.reading() as connection:
        rows = [dict(row) for row in connection.execute(sa.text(query)).mappings()]
    database.close()
    return rows


def reader_url(url, server):
    """With only the right to SELECT, where the database has rights."""
    return server.reader_url(url.rpartition("/")[2]) if server else url


def load_dump(url, path):
    database = Database(parse_url(url), create=True)
    with database.writing() as connection:
        for statement in filter(str.strip, gzip.decompress(path.read_bytes()).decode().split(";\n")):
            connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
    database.close()
