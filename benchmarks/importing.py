"""What importing a long plain table costs, beside another installation of stepwatch.

    python benchmarks/importing.py [--rows 30000] [--against PATH/bin/stepwatch] [--rebuild]

The table has a thousand nights, each with a commit, a JAX version and an accelerator. Disk is what the whole home
takes, store included. Beside another, ours is the median of three imports.
`--rebuild` then deletes the store, and times `store sync`.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

MAX_BYTES_A_ROW, MAX_MEGABYTES, MIN_RATIO = 1000, 500, 10
OURS = [sys.executable, "-m", "stepwatch"]


def write_table(path, rows):
    noise, cases = random.Random(0), max(rows // 1000, 1)
    with path.open("w") as file:
        file.write("date,name,value,jax,commit,accelerator\n")
        for night, case in (divmod(row, cases) for row in range(rows)):
            day, commit = date(2023, 1, 1) + timedelta(night), random.Random(night).getrandbits(160)
            file.write(
                f"{day},case_{case},{noise.gauss(2, 0.01):.4f},0.{night // 100}.0,{commit:040x},MI300X\n"
            )


def measure(title, argv, home, rows):
    """Prints what a command took, and returns its processor seconds, its peak MB, and the home's bytes a row."""
    began = time.perf_counter()
    environment = {**os.environ, "STEPWATCH_HOME": str(home), "STEPWATCH_STORE": ""}
    with subprocess.Popen(
        argv, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as process:
        said = process.stderr.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, said
    wall, processor, memory = (
        time.perf_counter() - began,
        usage.ru_utime + usage.ru_stime,
        usage.ru_maxrss / 1024,
    )
    files = list(home.rglob("*"))
    disk = sum(file.stat().st_blocks * 512 for file in files) / rows
    print(
        f"{title:14}{wall:8.1f} s{processor:8.1f} s{memory:7.0f} MB{disk:9,.0f} B{len(files):8,}  {said.strip()}"
    )
    return processor, memory, disk


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=30_000)
    parser.add_argument("--against", metavar="PROGRAM")
    parser.add_argument("--rebuild", action="store_true")
    arguments = parser.parse_args()
    rows = arguments.rows
    with tempfile.TemporaryDirectory() as folder:
        table, home = Path(folder, "table.csv"), Path(folder, "ours")
        write_table(table, rows)
        print(f"{'':14}{'wall':>10}{'processor':>10}{'memory':>10}{'disk a row':>11}{'files':>8}")
        seconds, memory, disk = measure("import", [*OURS, "import", table], home, rows)
        missed = disk >= MAX_BYTES_A_ROW or memory >= MAX_MEGABYTES
        if arguments.against:
            theirs, _, _ = measure(
                "the other", [arguments.against, "import", table], Path(folder, "theirs"), rows
            )
            again = [
                measure("import", [*OURS, "import", table], Path(folder, name), rows)[0] for name in "ab"
            ]
            seconds = statistics.median([seconds, *again])
            print(f"{theirs / seconds:.1f} times as fast, by processor time")
            missed |= theirs / seconds < MIN_RATIO
        if arguments.rebuild:
            (home / "store.db").unlink()
            measure("store sync", [*OURS, "store", "sync"], home, rows)
    return missed


if __name__ == "__main__":
    sys.exit(main())
