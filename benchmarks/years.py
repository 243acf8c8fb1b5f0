"""What five years of history cost `check` and `incident --note`, against half a year, as whole processes.

    python -m benchmarks.years --series 100

Every hundred nights, an upgrade slows one case in ten for a week. The last upgrade is still open. The record is brought
up to date first, as the nightly `run` or `import` does.
"""

import argparse
import os
import tempfile
from dataclasses import replace
from datetime import datetime, timedelta, timezone

import numpy as np

from benchmarks.check import figures, make_run, timed
from stepwatch.model.steps import NO_STEPS
from stepwatch.store.store import Store

HALF_A_YEAR, FIVE_YEARS = 183, 1826
TRIES = 3


def fill(path, count, nights):
    rng, today = np.random.default_rng(0), datetime.now(timezone.utc)
    with Store(path, write=True) as store:
        for age in range(nights, 0, -1):
            slow = (np.arange(count) % 10 == age // 100 % 10) & (age % 100 < 8)
            runs = (
                make_run(series, age, slow[series], each) for series, each in enumerate(figures(rng, slow))
            )
            store.add_together(
                [
                    replace(
                        run,
                        time=today - timedelta(age),
                        suspects={"jax": run.suspects["jax"]},
                        steps=NO_STEPS,
                        summary=replace(run.summary, last=None),
                    )
                    for run in runs
                ]
            )


def measure(count, nights):
    """The least processor seconds of each command."""
    store = ("--store", f"{nights}.db")
    fill(store[1], count, nights)
    timed("store", "sync", *store)
    incidents = timed("incidents", "--all", *store)[0]["incidents"]
    commands = {"check": ("check",), "--note": ("incident", incidents[-1]["id"], "--note", "seen")}
    seconds = {name: min(timed(*words, *store)[1] for _ in range(TRIES)) for name, words in commands.items()}
    shown = ", ".join(f"{name} {each:.1f} s" for name, each in seconds.items())
    print(f"{nights:,} nights, {len(incidents)} incidents: {shown}", flush=True)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--series", type=int, default=100)
    count = parser.parse_args().series
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed program is compiled
    found = []
    for nights in (HALF_A_YEAR, FIVE_YEARS):
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            found.append(measure(count, nights))
    short, long = found
    for name in short:
        print(
            f"{name}: five years take {long[name] / short[name]:.2f} times as long; the goal is at most 1.5"
        )


if __name__ == "__main__":
    main()
