"""Whether reading the store slows down as it grows tenfold.

    python benchmarks/store.py [--runs 100000] [--stores SMALL LARGE]

Runs of 200 steps arrive in series of 365 nights, so a larger store has more series of the same length. Each
time is the best of 25, and includes opening the store. The stores are temporary SQLite files, unless two
databases that hold nothing else are named.
"""

import argparse
import sys
import tempfile
import time
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np

from stepwatch import rundir
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.read.assemble import assemble
from stepwatch.model.run import Declared
from stepwatch.model.steps import Steps

NIGHTS, STEPS = 365, 200
MAX_SECONDS, MAX_RATIO = 1.0, 2.0
READS = {
    "list the newest 20 runs": lambda url: Workspace(url).find([], 20),
    "read one series": lambda url: Workspace(url).find(["case0"]),
    "read one series with its steps": lambda url: Workspace(url).load(["case0"]),
}


def nights(series):
    """Night by night, so that one series' runs lie scattered through the file as real ones do."""
    seconds = np.round(np.random.default_rng(0).normal(5, 0.02, STEPS), 3)
    steps = Steps.of(range(STEPS), seconds, loss=np.round(np.linspace(10, 3, STEPS), 3))
    first = datetime(2025, 1, 1, tzinfo=timezone.utc)
    model = assemble("0", steps, Declared(name="case", time=first, suspects={"jax": "0.8.2"}))
    for night in range(NIGHTS):
        for n in series:
            moment = first + timedelta(days=night, seconds=n)
            yield replace(model, id=rundir.content_id(night, n), name=f"case{n}", time=moment)


def fill(url, runs):
    with Workspace(url).open_store(write=True) as store:
        store.add(nights(range(-(-runs // NIGHTS))))


def best(read, urls):
    """The stores take turns, so that a busy moment slows both."""
    times = {url: [] for url in urls}
    for url in urls * 25:
        began = time.perf_counter()
        assert read(url)
        times[url].append(time.perf_counter() - began)
    return [min(times[url]) for url in urls]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--stores", nargs=2, metavar=("SMALL", "LARGE"))
    arguments = parser.parse_args()
    sizes, missed = (arguments.runs // 10, arguments.runs), False
    with tempfile.TemporaryDirectory() as folder:
        urls = arguments.stores or [str(Path(folder, f"{runs}.db")) for runs in sizes]
        for url, runs in zip(urls, sizes, strict=True):
            fill(url, runs)
        print(f"{'runs':32}{sizes[0]:10,}{sizes[1]:10,}")
        for name, read in READS.items():
            small, large = best(read, urls)
            print(f"{name:32}{small * 1e3:7.1f} ms{large * 1e3:7.1f} ms{large / small:6.2f}x")
            missed |= large > min(MAX_SECONDS, MAX_RATIO * small)
    return missed


if __name__ == "__main__":
    sys.exit(main())
