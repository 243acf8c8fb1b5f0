"""Whether reading the store slows down as it grows tenfold.

    python benchmarks/store.py [--runs 100000] [--store URL]

Runs of 200 steps arrive in series of 365 nights, so a larger store has more series of the same length. Each
time is the best of several, and includes opening the store. A URL must name an empty database.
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
from stepwatch.flows import storing
from stepwatch.flows.assemble import assemble
from stepwatch.model.run import Declared
from stepwatch.model.steps import Steps

NIGHTS, STEPS = 365, 200
MAX_SECONDS, MAX_RATIO = 1.0, 2.0
READS = {
    "list the newest 20 runs": lambda url: storing.find([], url, 20),
    "read one series": lambda url: storing.find(["case0"], url),
    "read one series with its steps": lambda url: storing.load(["case0"], url),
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


def best(read, url):
    times = []
    for _ in range(9):
        began = time.perf_counter()
        assert read(url)
        times.append(time.perf_counter() - began)
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--store")
    arguments = parser.parse_args()
    results, stored = [], 0
    with tempfile.TemporaryDirectory() as folder:
        url = arguments.store or str(Path(folder, "store.db"))
        for runs in (arguments.runs // 10, arguments.runs):
            series = -(-runs // NIGHTS)
            with storing.open_store(url, write=True) as store:
                began = time.perf_counter()
                added = len(store.add(nights(range(stored, series))))
            print(f"{series * NIGHTS:,} runs; stored {added / (time.perf_counter() - began):,.0f} a second")
            results.append({name: best(read, url) for name, read in READS.items()})
            stored = series
    small, large = results
    for name in READS:
        print(
            f"{name:32}{small[name] * 1e3:7.1f} ms{large[name] * 1e3:7.1f} ms{large[name] / small[name]:6.2f}x"
        )
    return any(large[name] > min(MAX_SECONDS, MAX_RATIO * small[name]) for name in READS)


if __name__ == "__main__":
    sys.exit(main())
