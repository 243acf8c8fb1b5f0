"""Makes the dumps in `format_N`, with the stepwatch that has that format:

    source .ci/tools.sh && source .ci/setup/databases.sh
    .ci/offline .venv/bin/python -m tests.compatibility.write_store ITS_PYTHON format_N sqlite mariadb mysql postgres

The team has a regression that is open, one that was accepted and a crash, and all three were posted.
"""

import gzip
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.store import servers

WEBHOOK = "https://chat.invalid/hook"
"""A store knows a webhook by a hash of its address, so it must be the same in the tests. Nothing is sent to it."""
SCRIPT = """
import gzip, importlib, json, pathlib, sys
from click.testing import CliRunner
from stepwatch.cli import main

is_first = sys.argv[1] == "format_1"
web = importlib.import_module("stepwatch.flows.web" if is_first else "stepwatch.services.web")
posted = []
web.send = lambda method, address, message: posted.append(message)

def cli(*words):
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert result.exit_code in (0, 1, 3), result.output
    return result.stdout

def night(name, day, seconds, jax, last=""):
    steps = (f"completed step: {n}, seconds: {seconds + day % 3 / 500 if n else 9:.3f}, loss: 2.5" for n in range(12))
    pathlib.Path("train.log").write_text("\\n".join([f"System Information: Jax Version: {jax}", *steps, last]))
    cli("import", "train.log", "--name", name, "--suite", "nightly", "--branch", "main", "--accelerator", "MI300X",
        "--time", f"2026-01-{day:02}")

for day in range(1, 16):
    night("llama", day, 2.4 if day > 12 else 2, "0.8.2" if day > 12 else "0.8.1")
    night("gemma", day, 1.3 if day > 9 else 1, "0.8.1")
    if day > 9:
        night("mixtral", day, 3, "0.8.1", "RESOURCE_EXHAUSTED: Out of memory" if day == 15 else "")
    if day in (11, 15):
        cli("report", "--notify")
    if day == 11:
        cli("check", "gemma", "--accept", "larger vocabulary")
assert len(posted) >= 3, posted
pathlib.Path("perf.csv").write_text("model,performance,metric,status\\nserve,68.5,throughput_tot,SUCCESS")
cli("import", "perf.csv", "--time", "2026-01-15")
if not is_first:
    rows = (f"2025-{1 + n // 28:02}-{1 + n % 28:02},old,{1 + n % 3 / 500}" for n in range(101))
    pathlib.Path("old.csv").write_text("\\n".join(["date,name,value", *rows]))
    cli("import", "old.csv")
    cli("store", "remove", "old,latest", "--yes")
    cli("invalidate", "llama,until=2026-01-02,latest", "--reason", "disturbed")
    cli("mute", "serve", "--until", "2099-01-01", "--reason", "flaky")
    cli("incident", "llama", "--owner", "ml-perf", "--note", "since JAX 0.8.2")
pathlib.Path("runs.json.gz").write_bytes(gzip.compress(cli("runs", "--json").encode(), mtime=0))
"""


def fill(python, version, url, folder):
    environment = {"PATH": os.environ["PATH"], "USER": "ml-perf", "STEPWATCH_HOME": "home"}
    environment |= {"STEPWATCH_STORE": url, "STEPWATCH_WEBHOOK": WEBHOOK}
    subprocess.run([python, "-c", SCRIPT, version], cwd=folder, env=environment, check=True)


def dump_of_server(server, database):
    """Statements, each of which ends a line with a semicolon."""
    if isinstance(server, servers.Postgres):
        argv = [server.program / "pg_dump", "--inserts", "--no-owner", server.url(database)]
        lines = subprocess.run(argv, check=True, capture_output=True, text=True).stdout.splitlines()
        return "\n".join(
            line for line in lines if line and not line.startswith(("--", "SET", "SELECT", "\\"))
        )
    statements = []
    for table in server.execute(database, "SHOW FULL TABLES WHERE Table_type = 'BASE TABLE'"):
        name = next(iter(table.values()))
        statements.append(server.execute(database, f"SHOW CREATE TABLE {name}")[0]["Create Table"])
        for row in server.execute(database, f"SELECT * FROM {name}"):
            statements.append(f"INSERT INTO {name} VALUES ({', '.join(map(literal, row.values()))})")
    return "".join(f"{statement};\n" for statement in statements)


def literal(value):
    if isinstance(value, str):
        return f"_utf8mb4 x'{value.encode().hex()}'"
    return "NULL" if value is None else f"x'{value.hex()}'" if isinstance(value, bytes) else repr(value)


def main(python, version, *kinds):
    target = Path(__file__).parent / version / "team"
    target.mkdir(parents=True, exist_ok=True)
    for kind in kinds:
        with tempfile.TemporaryDirectory() as folder:
            if kind == "sqlite":
                fill(python, version, "", folder)
                with closing(sqlite3.connect(Path(folder, "home/store.db"))) as database:
                    dump = "\n".join(
                        line for line in database.iterdump() if not line.startswith(("BEGIN", "COMMIT"))
                    )
                shutil.copy(Path(folder, "runs.json.gz"), target)
                shutil.make_archive(target / "home", "xztar", Path(folder, "home"), "runs")
            else:
                with servers.running(kind) as server:
                    database = server.new_database()
                    fill(python, version, server.url(database), folder)
                    dump = dump_of_server(server, database)
        (target / f"{kind}.sql.gz").write_bytes(gzip.compress(f"{dump}\n".encode(), mtime=0))


if __name__ == "__main__":
    main(*sys.argv[1:])
